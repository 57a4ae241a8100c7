#ifndef MVX_KERNEL_PAGE_IO_H_
#define MVX_KERNEL_PAGE_IO_H_

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <span>

#include "base/unique_fd.h"
#include "kernel/layout.h"

namespace mvx {

using PageWords = std::array<uint64_t, kPageSize / sizeof(uint64_t)>;

// Copies scattered pages from and to a traced process, many in one call, whatever their protection.
class PageIo {
 public:
  // `tid` is any live thread of the process, here and below.
  explicit PageIo(pid_t tid);

  // A page that cannot be read, as one past the end of a mapped file, comes back as zeros.
  void Read(pid_t tid, std::span<const uint64_t> addresses, PageWords* to) const;
  bool Write(pid_t tid, std::span<const uint64_t> addresses, const PageWords* from) const;

 private:
  UniqueFd memory_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_PAGE_IO_H_
