#ifndef MVX_LEADER_TASK_CALLS_H_
#define MVX_LEADER_TASK_CALLS_H_

#include "kernel/marshal/remote.h"

namespace mvx {

class LeaderTask;

// Does all that a call which has stopped in the leader's monitor needs: publishes it, waits for the
// followers if the policy says so, makes it and publishes its result.
void HandleCall(LeaderTask& task, RemoteCall& call);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_CALLS_H_
