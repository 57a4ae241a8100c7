#ifndef MVX_LEADER_SLEEP_POLICY_H_
#define MVX_LEADER_SLEEP_POLICY_H_

#include <chrono>
#include <utility>

#include "base/clock.h"

namespace mvx {

// Decides when a monitor with nothing left to send may stop looking at the rings, and have agents
// wake it instead. `last_activity` is when it last found that the program had done something.
class SleepPolicy {
 public:
  // An idle server wakes for one burst of calls at a time. So once after a long sleep the monitor
  // does not wait to see whether more follow. If they do, that has cost an agent one ring.
  bool AllowsSleep(Clock::time_point last_activity, Clock::time_point now) {
    if (std::exchange(slept_long_, false)) burst_end_ = now;
    return last_activity <= burst_end_ || now - last_activity >= kQuiet;
  }

  void OnWake(Clock::time_point last_activity, Clock::time_point now) {
    slept_long_ = now - last_activity >= kLongSleep;
  }

 private:
  static constexpr std::chrono::milliseconds kQuiet{4};
  static constexpr std::chrono::milliseconds kLongSleep{16};

  bool slept_long_ = false;
  Clock::time_point burst_end_;
};

}  // namespace mvx

#endif  // MVX_LEADER_SLEEP_POLICY_H_
