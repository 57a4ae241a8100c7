#ifndef MVX_LEADER_LINK_BATCH_SCHEDULE_H_
#define MVX_LEADER_LINK_BATCH_SCHEDULE_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace mvx {

// Decides when events that nobody waits for go to the followers. A batch costs both hosts a few
// wake-ups and cold caches whatever its size, so batches leave at intervals, and at longer ones
// while there are many events.
class BatchSchedule {
 public:
  // A call takes effect before it is checked, so calls get the longer interval only if
  // `calls_may_wait`. Sync records always may.
  explicit BatchSchedule(bool calls_may_wait) : calls_may_wait_(calls_may_wait) {}

  // Notes that the open batch has an event other than a sync record.
  void NoteCall() { has_calls_ = true; }
  // Notes that it has a reply that is held.
  void NoteReply(Clock::time_point now) { last_reply_ = now; }
  // Begins an interval. The last one has ended with a batch of `size` bytes, or with none.
  void Restart(uint64_t size, Clock::time_point now) {
    start_ = now;
    had_calls_ = std::exchange(has_calls_, false);
    bytes_ += size;
    const Clock::duration elapsed = now - counted_since_;
    if (elapsed < kInterval) return;
    busy_ = bytes_ > kBusyBytesPerMillisecond * (elapsed / std::chrono::milliseconds(1));
    bytes_ = 0;
    counted_since_ = now;
  }

  bool busy() const { return busy_; }
  // The size at which a batch leaves before its time, or 0. While clients wait for replies,
  // followers should not begin a long stretch of work only when the leader has ended it.
  // Their work goes with the number of events more than with the bytes.
  uint32_t EarlySize(Clock::time_point now) const {
    if (now - last_reply_ >= kBusyInterval) return 0;
    return std::clamp(kEarlyEvents * event_size_, kLeastEarlySize, kMostEarlySize);
  }
  // Notes how large the events of a batch were.
  void NoteEvents(uint64_t count, uint64_t size) {
    if (count != 0) event_size_ = (7 * event_size_ + size / count) / 8;
  }
  // Whether the interval is the longer one for now, but the next call would shorten it.
  bool dozes() const { return busy_ && !calls_may_wait_ && !has_calls_ && !had_calls_; }
  Clock::time_point deadline() const {
    return start_ + ((busy_ && calls_may_wait_) || dozes() ? kBusyInterval : kInterval);
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{4};
  static constexpr std::chrono::milliseconds kBusyInterval{16};
  // The rate above which a program counts as busy: about 25,000 calls a second.
  static constexpr uint64_t kBusyBytesPerMillisecond = 2048;

  static constexpr uint64_t kEarlyEvents = 400;
  static constexpr uint64_t kLeastEarlySize = 16 << 10;
  static constexpr uint64_t kMostEarlySize = 48 << 10;

  const bool calls_may_wait_;
  bool has_calls_ = false;
  bool had_calls_ = false;
  Clock::time_point start_;
  Clock::time_point last_reply_;
  Clock::time_point counted_since_;
  uint64_t bytes_ = 0;
  // A moving average.
  uint64_t event_size_ = 0;
  bool busy_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_BATCH_SCHEDULE_H_
