#include "kernel/page_io.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "kernel/proc.h"

namespace mvx {

namespace {

// Returns how many of the pages `copy` gets through before one stops it.
template <typename Copy>
size_t CopyPages(Copy copy, pid_t tid, std::span<const uint64_t> addresses,
                 const PageWords* local) {
  addresses = addresses.first(std::min<size_t>(addresses.size(), IOV_MAX));
  std::vector<iovec> there;
  uint64_t end = 0;
  for (const uint64_t address : addresses) {
    if (there.empty() || address != end) there.push_back({reinterpret_cast<void*>(address), 0});
    there.back().iov_len += kPageSize;
    end = address + kPageSize;
  }
  const iovec here = {const_cast<PageWords*>(local), addresses.size() * kPageSize};
  return std::max<ssize_t>(copy(tid, &here, 1, there.data(), there.size(), 0), 0) / kPageSize;
}

}  // namespace

PageIo::PageIo(pid_t tid) : memory_(open(ProcPath(tid, "mem").c_str(), O_RDWR | O_CLOEXEC)) {}

void PageIo::Read(pid_t tid, std::span<const uint64_t> addresses, PageWords* to) const {
  for (size_t done = 0; done < addresses.size(); ++done) {
    done += CopyPages(process_vm_readv, tid, addresses.subspan(done), to + done);
    if (done < addresses.size() && pread(memory_.get(), to + done, kPageSize,
                                         static_cast<off_t>(addresses[done])) != kPageSize) {
      to[done] = {};
    }
  }
}

bool PageIo::Write(pid_t tid, std::span<const uint64_t> addresses, const PageWords* from) const {
  for (size_t done = 0; done < addresses.size(); ++done) {
    done += CopyPages(process_vm_writev, tid, addresses.subspan(done), from + done);
    if (done < addresses.size() && pwrite(memory_.get(), from + done, kPageSize,
                                          static_cast<off_t>(addresses[done])) != kPageSize) {
      return false;
    }
  }
  return true;
}

}  // namespace mvx
