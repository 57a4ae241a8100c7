#ifndef MVX_LEADER_RESTART_REPLACE_SOCKET_H_
#define MVX_LEADER_RESTART_REPLACE_SOCKET_H_

#include "base/unique_fd.h"
#include "monitor/task/task.h"

namespace mvx {

// Makes descriptor `fd` of a thread that is stopped at a call lead to the monitor's `replacement`,
// with the flags and the places in epoll sets that it has now. `present` is a duplicate of it.
// Returns false, and changes nothing, if the process has other descriptors for that socket.
bool ReplaceSocket(Task& task, int fd, UniqueFd present, int replacement);

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_REPLACE_SOCKET_H_
