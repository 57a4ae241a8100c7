#ifndef MVX_KERNEL_MEMORY_CALLS_H_
#define MVX_KERNEL_MEMORY_CALLS_H_

#include <sys/mman.h>
#include <sys/syscall.h>

#include "kernel/syscalls/table.h"

namespace mvx {

// The form in which every variant makes a call that changes its memory.
inline Call NormalizeMemoryCall(Call call) {
  // The processor lets the kernel read whatever is writable or executable. The monitor must be able
  // to, or it could not compare what a call takes from there.
  if ((call.number == SYS_mmap || call.number == SYS_mprotect) &&
      (call.args[2] & (PROT_WRITE | PROT_EXEC))) {
    call.args[2] |= PROT_READ;
  }
  // Each host would free such pages at another time.
  if (call.number == SYS_madvise && static_cast<int>(call.args[2]) == MADV_FREE) {
    call.args[2] = MADV_DONTNEED;
  }
  return call;
}

}  // namespace mvx

#endif  // MVX_KERNEL_MEMORY_CALLS_H_
