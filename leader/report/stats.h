#ifndef MVX_LEADER_REPORT_STATS_H_
#define MVX_LEADER_REPORT_STATS_H_

#include <mutex>

#include "leader/report/report.h"
#include "monitor/status/histogram.h"

namespace mvx {

// Carries the state of a live run from the monitor's thread to the metrics port's. The monitor
// updates the report once in each round of its loop, never for a single call.
class RunStats {
 public:
  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(report_);
  }
  // The report lists no followers until all have joined.
  Report Read() const {
    const std::lock_guard lock(mutex_);
    return report_;
  }

  Histogram lockstep_wait;
  Histogram output_hold;

 private:
  mutable std::mutex mutex_;
  Report report_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_STATS_H_
