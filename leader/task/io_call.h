#ifndef MVX_LEADER_TASK_IO_CALL_H_
#define MVX_LEADER_TASK_IO_CALL_H_

#include "leader/task/task.h"

namespace mvx {

// Handles the calls that the leader alone makes.
struct IoCalls {
  void Handle(LeaderTask& task, RemoteCall& call) const;

  Lockstep& lockstep;
  RunLedger& ledger;
  LeaderSharedMemory& shared_memory;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_IO_CALL_H_
