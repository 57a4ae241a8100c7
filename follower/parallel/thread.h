// A follower's monitor in the parallel modes. See monitor/parallel/thread.h. In the serial mode,
// and while a thread is alone, none of this does anything.

#ifndef MVX_FOLLOWER_PARALLEL_THREAD_H_
#define MVX_FOLLOWER_PARALLEL_THREAD_H_

#include <cstdint>
#include <memory>

#include "monitor/bell.h"
#include "monitor/memory/address_space.h"
#include "proto/wire.pb.h"

namespace mvx {

class FollowerTask;

// For the task's fiber. The thread has stopped for an event. It takes the turn if the leader's did.
void Arrive(FollowerTask& task);
// The thread is about to go on. It gives up the turn, and takes the clocks that it needs.
void Depart(FollowerTask& task);

// For a fiber: frees a clock that the leader's thread held when it was killed.
void SkipClock(const std::shared_ptr<TurnGroup>& group, const wire::SkippedTurn& skipped,
               RunPage& run);

// Notices that a thread waits for another which will never come. That takes a data race, or a
// forged record: the leader's own order cannot deadlock.
class DeadlockWatch {
 public:
  // For the event loop. Returns true once, when it is sure.
  bool Look(FollowerTask& task, Clock::time_point now);
  bool found() const { return found_; }

 private:
  Clock::time_point next_look_;
  uint64_t progress_ = 0;
  int64_t looks_ = 0;
  bool found_ = false;
};

[[noreturn]] void DivergeByDeadlock(FollowerTask& task);
// The thread has come to another synchronising operation than the leader's did, or to one too many.
[[noreturn]] void DivergeOutOfStep(FollowerTask& task);

}  // namespace mvx

#endif  // MVX_FOLLOWER_PARALLEL_THREAD_H_
