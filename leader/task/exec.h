#ifndef MVX_LEADER_TASK_EXEC_H_
#define MVX_LEADER_TASK_EXEC_H_

#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

// Takes over a process that has just executed a program, and has not run any of it: installs the
// agent, moves the images into the leader's window and replaces the vDSO. Returns what a follower
// needs to build the same.
wire::Exec PrepareNewProgram(LeaderTask& task);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_EXEC_H_
