#ifndef MVX_FOLLOWER_DAEMON_DAEMON_H_
#define MVX_FOLLOWER_DAEMON_DAEMON_H_

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "follower/daemon/admission.h"

namespace mvx {

// Learns what becomes of each leader that proves itself. A run is known by its process.
class DaemonObserver {
 public:
  virtual ~DaemonObserver() = default;

  virtual void OnAdmitted(pid_t run) = 0;
  virtual void OnRefused() = 0;
  virtual void OnNews(pid_t run, const RunNews& news) = 0;
  virtual void OnEnded(pid_t run, int wait_status) = 0;
  virtual void OnDraining() = 0;
};

struct DaemonSettings {
  // The command for a run process, which must call AwaitLeader on its companion socket.
  std::string run_path;
  std::vector<std::string> run_arguments;
  size_t max_runs = 0;
  // Null unless the daemon serves metrics.
  DaemonObserver* observer = nullptr;
};

// Gives each connection to a process of its own, so that no peer and no run can take the daemon
// down. SIGTERM makes each run ask its leader to let it go. It returns once the runs have ended
// then, or at once after SIGINT or a second SIGTERM. The process must have no other child, and its
// other threads must block all signals.
absl::Status RunDaemon(std::vector<UniqueFd> listeners, const DaemonSettings& settings);

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_DAEMON_H_
