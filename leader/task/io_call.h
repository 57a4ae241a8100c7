#ifndef MVX_LEADER_TASK_IO_CALL_H_
#define MVX_LEADER_TASK_IO_CALL_H_

#include "kernel/marshal/remote.h"

namespace mvx {

class LeaderTask;

// HandleCall, for the calls that the leader alone makes.
void HandleIoCall(LeaderTask& task, RemoteCall& call);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_IO_CALL_H_
