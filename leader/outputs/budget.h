// The monitor keeps a descriptor for each queue and for each file whose writes it can undo. Clients
// decide how many those are, so they get only the lower half of the monitor's numbers. The rest is
// for what the monitor cannot do without.

#ifndef MVX_LEADER_OUTPUTS_BUDGET_H_
#define MVX_LEADER_OUTPUTS_BUDGET_H_

#include <fcntl.h>
#include <sys/resource.h>

#include <utility>

#include "base/unique_fd.h"

namespace mvx {

// Returns `fd`, or an invalid one if it may not be kept. The kernel gives out the lowest free
// number, so a new descriptor's number says how full the table is.
inline UniqueFd WithinBudget(UniqueFd fd) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::cmp_less(fd.get(), limit.rlim_cur / 2) ? std::move(fd) : UniqueFd();
}

inline UniqueFd DuplicateWithinBudget(int fd) {
  return WithinBudget(UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_BUDGET_H_
