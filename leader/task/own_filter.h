// A program's own seccomp filters. Only the leader has them: followers just get each call's result.

#ifndef MVX_LEADER_TASK_OWN_FILTER_H_
#define MVX_LEADER_TASK_OWN_FILTER_H_

#include <cstdint>

#include "kernel/marshal/remote.h"
#include "leader/task/task.h"

namespace mvx {

// Does the work of a call with Handling::kOwnFilter, and returns its result.
int64_t ChangeOwnFilter(LeaderTask& task, RemoteCall& call);

// Returns false if the thread's filters allow the call. Else it has published the call as one that
// did not run, and done what they ask for.
bool RefuseByOwnFilter(LeaderTask& task, RemoteCall& call);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_OWN_FILTER_H_
