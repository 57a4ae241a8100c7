#ifndef MVX_FOLLOWER_DAEMON_STATUS_H_
#define MVX_FOLLOWER_DAEMON_STATUS_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "absl/time/time.h"
#include "follower/daemon/daemon.h"
#include "monitor/status/server.h"
#include "proto/divergence_kind.h"

namespace mvx {

// A daemon's metrics, health and status page.
class DaemonStatus : public DaemonObserver, public StatusSource {
 public:
  DaemonStatus(std::string credentials_folder, absl::Time credentials_expiry, size_t max_runs);

  void OnAdmitted(pid_t run) override;
  void OnRefused() override;
  void OnNews(pid_t run, const RunNews& news) override;
  void OnEnded(pid_t run, int wait_status) override;
  void OnDraining() override;

  Exposition Metrics() override;
  Health CheckHealth() override;
  Page Draw() override;
  void Sample() override;

 private:
  struct Run {
    absl::Time started;
    RunNews news;
  };

  const std::string credentials_folder_;
  const size_t max_runs_;

  // Only the metrics port's thread uses these two, so they need no lock.
  absl::Time credentials_expiry_;
  History active_;

  std::mutex mutex_;
  std::map<pid_t, Run> runs_;
  std::map<std::string, uint64_t> outcomes_ = {
      {"diverged", 0}, {"ended", 0}, {"failed", 0}, {"refused", 0}};
  std::map<DivergenceKind, uint64_t> divergences_;
  std::deque<Page::Row> recent_divergences_;  // Newest first.
  bool draining_ = false;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_STATUS_H_
