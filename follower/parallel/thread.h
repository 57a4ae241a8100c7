// A follower's part of the parallel modes. See monitor/parallel/thread.h.

#ifndef MVX_FOLLOWER_PARALLEL_THREAD_H_
#define MVX_FOLLOWER_PARALLEL_THREAD_H_

#include <memory>

#include "follower/task/task.h"

namespace mvx {

std::unique_ptr<ThreadMode> FollowInParallel(FollowerTask& task);

// For a fiber: frees a clock that the leader's thread held when it was killed.
void SkipClock(const std::shared_ptr<TurnGroup>& group, const wire::SkippedTurn& skipped,
               RunPage& run);

// Waits until the group's process clock has reached `time`.
void AwaitProcessClock(const std::shared_ptr<TurnGroup>& group, uint32_t time);

}  // namespace mvx

#endif  // MVX_FOLLOWER_PARALLEL_THREAD_H_
