#ifndef MVX_FOLLOWER_DAEMON_H_
#define MVX_FOLLOWER_DAEMON_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/unique_fd.h"

namespace mvx {

struct DaemonSettings {
  // The command for a run process, which must call AwaitLeader on its companion socket.
  std::string run_path;
  std::vector<std::string> run_arguments;
  size_t max_runs = 0;
};

// Gives each connection to a process of its own, so that no peer and no run can take the daemon
// down. Returns after SIGTERM once the runs have ended, or at once after SIGINT or a second
// SIGTERM. The process must have no other thread and no other child.
absl::Status RunDaemon(std::vector<UniqueFd> listeners, const DaemonSettings& settings);

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_H_
