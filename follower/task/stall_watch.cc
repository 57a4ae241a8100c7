#include "follower/task/stall_watch.h"

#include <algorithm>
#include <utility>

namespace mvx {

bool StallWatch::Look(const Stream& stream, bool runs, Clock::time_point now,
                      absl::FunctionRef<absl::Duration()> cpu_time) {
  constexpr auto kSpinInterval = std::chrono::milliseconds(1);
  constexpr auto kCheckInterval = std::chrono::milliseconds(200);
  // A follower's host may be this many times slower than the leader's.
  constexpr int kSlowness = 10;

  if (std::exchange(progress_, stream.progress()) != stream.progress() || stream.empty() || !runs) {
    stalled_since_ = next_look_ = now;
    stalled_cpu_.reset();
    return false;
  }
  if (now < next_look_) return false;
  const bool spins =
      stream.has_meeting() || (stream.event() != nullptr && stream.event()->has_spin());
  if (spins)
    next_look_ = now + std::max<Clock::duration>(kSpinInterval, (now - stalled_since_) / 4);
  if (now - stalled_since_ < kCheckInterval) return spins;
  next_look_ = std::max(next_look_, now + kCheckInterval);
  // Count processor time, so that neither a busy host nor waiting for the turn matters.
  const absl::Duration used = cpu_time();
  if (!stalled_cpu_) stalled_cpu_ = used;
  const bool late =
      used - *stalled_cpu_ > kSlowness * absl::Milliseconds(stream.cpu_ms()) + absl::Seconds(3);
  overdue_ |= late;
  return spins || late;
}

bool StallWatch::TakeOverdue(const Stream& stream) {
  return std::exchange(overdue_, false) && stream.progress() == progress_;
}

}  // namespace mvx
