#ifndef MVX_LEADER_LINK_REPLY_GROUPING_H_
#define MVX_LEADER_LINK_REPLY_GROUPING_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace mvx {

// Decides when held outputs go to the followers. A round trip costs both hosts as much as several
// requests do, so replies should share one.
//
// New replies collect while a verdict is due. Clients that the verdict has just answered usually
// ask again at once, so the monitor then waits briefly for as many more replies. A lone client
// never waits.
class ReplyGrouping {
 public:
  // Whoever holds a reply counts `awaited` down, and agents ring only once it is used up. A variant
  // can write to it, which changes nothing but the timing.
  explicit ReplyGrouping(std::atomic<int32_t>& awaited) : awaited_(awaited) {}

  // Notes that `batch` covers all the outputs held so far.
  void OnSent(uint64_t batch, Clock::time_point now);
  // Ends or extends the wait. Drain the rings afterwards: no agent rings for the replies so far.
  void Update(uint64_t verified, Clock::time_point now);

  bool complete() const { return !deadline_ || awaited_.load() <= 0; }
  // When Update has to be called at the latest, if at all.
  std::optional<Clock::time_point> deadline() const { return deadline_; }

 private:
  void Await(int32_t replies);

  std::atomic<int32_t>& awaited_;
  int32_t last_set_ = 0;
  // The replies in the last batch, and those that had come after it at the last Await.
  int64_t sent_ = 0;
  int64_t gathered_ = 0;
  std::optional<uint64_t> due_batch_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_REPLY_GROUPING_H_
