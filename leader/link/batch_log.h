#ifndef MVX_LEADER_LINK_BATCH_LOG_H_
#define MVX_LEADER_LINK_BATCH_LOG_H_

#include <cstdint>
#include <deque>
#include <optional>

#include "base/clock.h"

namespace mvx {

// The sizes and times of the batches that some follower has yet to verify. Each question may also
// be about the last batch that has been forgotten.
class BatchLog {
 public:
  // `events` counts those of the programs that ran before.
  explicit BatchLog(uint64_t events) : batches_({{.events = events}}) {}

  // The last batch that has been forgotten.
  uint64_t settled() const { return first_; }
  // The number of the last batch that was sent.
  uint64_t last() const { return first_ + batches_.size() - 1; }

  // `events` counts those of all earlier batches too.
  void Add(uint64_t events, uint64_t size, Clock::time_point opened_at) {
    batches_.push_back({events, batches_.back().bytes + size, opened_at});
  }
  void ForgetThrough(uint64_t batch) {
    for (; first_ < batch; ++first_) batches_.pop_front();
  }

  uint64_t EventsThrough(uint64_t batch) const { return At(batch).events; }
  uint64_t BytesAfter(uint64_t batch) const { return batches_.back().bytes - At(batch).bytes; }
  // When the first event after `batch` was published, if that has been sent.
  std::optional<Clock::time_point> FirstEventAfter(uint64_t batch) const {
    return batch < last() ? std::optional(At(batch + 1).opened_at) : std::nullopt;
  }

 private:
  // Both counts include all earlier batches.
  struct Sent {
    uint64_t events = 0;
    uint64_t bytes = 0;
    Clock::time_point opened_at = {};
  };

  const Sent& At(uint64_t batch) const { return batches_.at(batch - first_); }

  uint64_t first_ = 0;
  std::deque<Sent> batches_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_BATCH_LOG_H_
