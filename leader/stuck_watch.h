#ifndef MVX_LEADER_STUCK_WATCH_H_
#define MVX_LEADER_STUCK_WATCH_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/clock.h"
#include "leader/report/ledger.h"

namespace mvx {

// Notices that a run makes no progress, says so, and lets a signal that is meant to end it do that.
class StuckWatch {
 public:
  struct Progress {
    // Which thread has kept others waiting for too long, if any.
    std::string starvation;
    uint64_t verified_batch = 0;
    uint64_t open_batch = 0;
    // How often SIGTERM or SIGINT has come.
    uint64_t requests_to_end = 0;
  };

  explicit StuckWatch(RunLedger& ledger) : ledger_(ledger) {}

  // Fails if the run has to end.
  absl::Status Look(const Progress& progress, Clock::time_point now);

 private:
  RunLedger& ledger_;
  Progress last_;
  Clock::time_point verified_at_ = Clock::now();
  Clock::time_point requested_at_;
  std::string reason_;
};

}  // namespace mvx

#endif  // MVX_LEADER_STUCK_WATCH_H_
