#ifndef MVX_FOLLOWER_TASK_CALLS_H_
#define MVX_FOLLOWER_TASK_CALLS_H_

#include "follower/task/task.h"

namespace mvx {

// Takes the call at which the thread is stopped one step further: see CallStep. Returns
// Phase::kCall until the call has ended.
Phase FollowCall(FollowerTask& task, const Call& call);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_CALLS_H_
