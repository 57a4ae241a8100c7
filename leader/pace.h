#ifndef MVX_LEADER_PACE_H_
#define MVX_LEADER_PACE_H_

#include <chrono>
#include <cstdint>

#include "monitor/bell.h"

namespace mvx {

// Decides when events that nobody waits for go to the followers. A batch costs both hosts a few
// wake-ups and cold caches whatever its size, so batches leave at intervals, and at longer ones
// while the program makes many calls.
class Pace {
 public:
  // Begins an interval. The last one has ended with a batch of `size` bytes, or with none.
  void Restart(uint64_t size, Clock::time_point now) {
    start_ = now;
    bytes_ += size;
    const Clock::duration elapsed = now - counted_since_;
    if (elapsed < kInterval) return;
    busy_ = bytes_ > kBusyBytesPerMillisecond * (elapsed / std::chrono::milliseconds(1));
    bytes_ = 0;
    counted_since_ = now;
  }

  bool busy() const { return busy_; }
  Clock::time_point deadline() const { return start_ + (busy_ ? kBusyInterval : kInterval); }

 private:
  static constexpr std::chrono::milliseconds kInterval{4};
  static constexpr std::chrono::milliseconds kBusyInterval{16};
  // About 25,000 calls a second.
  static constexpr uint64_t kBusyBytesPerMillisecond = 2048;

  Clock::time_point start_;
  Clock::time_point counted_since_;
  uint64_t bytes_ = 0;
  bool busy_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_PACE_H_
