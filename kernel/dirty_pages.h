// Which pages of another process have been written.
//
// Since Linux 6.7 the kernel keeps track: asynchronous userfaultfd write-protection notes the first
// write to each page, and PAGEMAP_SCAN collects and renews the notes. Older kernels, and memory
// that other processes write to, need the pages read and their digests compared.

#ifndef MVX_KERNEL_DIRTY_PAGES_H_
#define MVX_KERNEL_DIRTY_PAGES_H_

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/unique_fd.h"
#include "kernel/page_io.h"
#include "kernel/range_map.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// Adds the pages of a private mapping that may differ from its file, or from zeros, in rising
// order. `pagemap` is the process's file of that name.
void AddOwnPages(int pagemap, Range range, std::vector<uint64_t>& pages);
// The same for all pages of any mapping that the process has touched.
void AddTouchedPages(int pagemap, Range range, std::vector<uint64_t>& pages);

class DirtyPages {
 public:
  // The call that gives a process its userfaultfd.
  static Call UserfaultCall();

  // `userfault` is a duplicate of that, if there is one. `tid` is any live thread of the process.
  DirtyPages(pid_t tid, UniqueFd userfault);

  bool kernel_tracks() const { return userfault_.valid(); }
  const PageIo& io() const { return io_; }

  // The next Take may report pages of `range` that were written before this.
  void Watch(Range range, bool shared);
  // The range is unmapped, or holds another mapping now.
  void Forget(Range range);

  // The pages that have been written since the last call, in any order.
  std::vector<uint64_t> Take(pid_t tid);
  // Makes sure that the next Take reports what has been written until now, even if that is undone.
  void Notice(pid_t tid);

  // As the function of the same name.
  void AddOwnPages(Range range, std::vector<uint64_t>& pages) const;

 private:
  UniqueFd userfault_;
  UniqueFd pagemap_;
  PageIo io_;

  // What the kernel does not track, and whether it is shared.
  RangeMap<bool> compared_;
  absl::flat_hash_map<uint64_t, uint64_t> digests_;
  uint64_t seed_;
  std::vector<uint64_t> noticed_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_DIRTY_PAGES_H_
