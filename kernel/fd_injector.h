#ifndef MVX_KERNEL_FD_INJECTOR_H_
#define MVX_KERNEL_FD_INJECTOR_H_

#include <sys/resource.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "kernel/tracee.h"

namespace mvx {

// A duplicate of descriptor `fd` of thread `tid` in process `pid`.
absl::StatusOr<UniqueFd> BorrowDescriptor(pid_t pid, pid_t tid, int fd);

// Carries a monitor's descriptors into a traced process, over a socket pair. That works whatever
// the process's user, root folder and namespaces.
class FdInjector {
 public:
  // `page` is a page of the process's that the injector may write to.
  static absl::StatusOr<FdInjector> Open(Tracee& tracee, pid_t pid, uint64_t page);

  // Returns the process's numbers for `descriptors`, which stay valid until the next Inject.
  absl::StatusOr<std::vector<uint64_t>> Inject(Tracee& tracee,
                                               std::initializer_list<int> descriptors);

  // Leaves the process's descriptor table as it was before Open.
  void Close(Tracee& tracee);

 private:
  void CloseInjected(Tracee& tracee);

  pid_t pid_ = 0;
  std::optional<rlimit> descriptor_limit_;
  uint64_t page_ = 0;
  UniqueFd sender_;
  uint64_t receiver_ = 0;
  std::vector<uint64_t> injected_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_FD_INJECTOR_H_
