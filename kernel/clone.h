// The four calls that create a thread or process, as one.

#ifndef MVX_KERNEL_CLONE_H_
#define MVX_KERNEL_CLONE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/syscalls/table.h"
#include "kernel/tracee.h"

namespace mvx {

struct CloneRequest {
  // Without the exit signal.
  uint64_t flags = 0;
  uint64_t stack_top = 0;
  uint64_t tls = 0;
  // Where the kernel stores ids, as far as the flags ask for it.
  uint64_t parent_tid = 0;
  uint64_t child_tid = 0;
  uint64_t pidfd = 0;
};

// Empty if the arguments cannot be read.
std::optional<CloneRequest> ParseClone(Tracee& tracee, const Call& call);

// Where a `clone` has the kernel store or clear ids, as far as its flags ask for that. Empty for
// other calls, `clone3` included, whose records have those addresses. `row` may be null.
std::vector<uint64_t> IdPlaces(const Syscall* row, const Call& call);

}  // namespace mvx

#endif  // MVX_KERNEL_CLONE_H_
