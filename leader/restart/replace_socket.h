#ifndef MVX_LEADER_RESTART_REPLACE_SOCKET_H_
#define MVX_LEADER_RESTART_REPLACE_SOCKET_H_

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "monitor/task/task.h"

namespace mvx {

// Makes descriptor `fd` of a thread that is stopped at a call lead to the monitor's `replacement`,
// with the flags, the options and the places in epoll sets that it has now. `present` is a
// duplicate of it. An error says why the program would notice, in words that begin with "as".
absl::Status ReplaceSocket(Task& task, int fd, UniqueFd present, int replacement);

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_REPLACE_SOCKET_H_
