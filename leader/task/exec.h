#ifndef MVX_LEADER_TASK_EXEC_H_
#define MVX_LEADER_TASK_EXEC_H_

#include "leader/task/task.h"

namespace mvx {

struct ProgramLoader {
  // Installs the agent in a new program, moves the images into the leader's window and replaces
  // the vDSO. Returns what a follower needs to build the same.
  wire::Exec Load(LeaderTask& task) const;

  Numbering& numbering;
  Shipper& shipper;
  Instrumenter& instrumenter;
  RunLedger& ledger;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_EXEC_H_
