#ifndef MVX_FOLLOWER_TASK_STALL_WATCH_H_
#define MVX_FOLLOWER_TASK_STALL_WATCH_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "follower/link/stream.h"

namespace mvx {

// Notices that a following thread keeps running although an event waits for it. Either the leader's
// thread was found waiting in a loop, which this one has to be stopped in too, or this one has gone
// another way and computes for ever.
class StallWatch {
 public:
  // Returns whether the thread has to be interrupted. `runs` says that it is running the program,
  // and `cpu_time` how much processor time it has used in all.
  bool Look(const Stream& stream, bool runs, Clock::time_point now,
            absl::FunctionRef<absl::Duration()> cpu_time);
  // For the interrupted thread: whether it has taken too long, and still has made no progress.
  bool TakeOverdue(const Stream& stream);

 private:
  // The stream's progress at the last look, since when it has been so, and the processor time that
  // the thread had used a little after that.
  // A joiner's thread can be stalled at the first look, which therefore counts as progress.
  uint64_t progress_ = UINT64_MAX;
  Clock::time_point stalled_since_;
  std::optional<absl::Duration> stalled_cpu_;
  Clock::time_point next_look_;
  bool overdue_ = false;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_STALL_WATCH_H_
