#ifndef MVX_LEADER_RESTART_LIMIT_H_
#define MVX_LEADER_RESTART_LIMIT_H_

#include <chrono>
#include <cstddef>
#include <deque>

#include "base/clock.h"

namespace mvx {

// --max-restarts.
class RestartLimit {
 public:
  static constexpr auto kWindow = std::chrono::minutes(10);

  explicit RestartLimit(size_t most) : most_(most) {}

  // Counts a restart if there is room for one.
  bool Allows(Clock::time_point now) {
    while (!recent_.empty() && now - recent_.front() >= kWindow) recent_.pop_front();
    if (recent_.size() >= most_) return false;
    recent_.push_back(now);
    return true;
  }
  // How many the window holds.
  size_t recent() const { return recent_.size(); }

 private:
  const size_t most_;
  std::deque<Clock::time_point> recent_;
};

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_LIMIT_H_
