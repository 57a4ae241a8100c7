#ifndef MVX_LEADER_REPORT_STATS_H_
#define MVX_LEADER_REPORT_STATS_H_

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "leader/report/report.h"
#include "monitor/status/histogram.h"

namespace mvx {

// What the monitor tells the metrics port. It publishes once for each round of its loop, never for
// a single call, and the rest is worked out when somebody asks.
class RunStats {
 public:
  struct Divergence {
    absl::Time time;
    // As the follower gave them.
    std::string kind;
    std::string syscall;
  };
  struct Follower {
    std::string address;
    std::string transport;
    bool up = true;
    uint64_t events_verified = 0;
    uint64_t stream_bytes = 0;
    uint64_t lag_bytes = 0;
    // When the oldest event that it has not verified was published.
    std::optional<std::chrono::steady_clock::time_point> behind_since;
    std::optional<Divergence> divergence;
  };
  struct Snapshot {
    CallCounts calls;
    uint64_t events = 0;
    uint64_t sync_ops = 0;
    AccessCounts shm_accesses;
    // Empty until the program has started.
    std::vector<Follower> followers;
  };

  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(snapshot_);
  }
  Snapshot Read() const {
    const std::lock_guard lock(mutex_);
    return snapshot_;
  }

  Histogram lockstep_wait;
  Histogram output_hold;

 private:
  mutable std::mutex mutex_;
  Snapshot snapshot_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_STATS_H_
