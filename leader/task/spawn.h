#ifndef MVX_LEADER_TASK_SPAWN_H_
#define MVX_LEADER_TASK_SPAWN_H_

#include <cstdint>
#include <functional>

#include "leader/task/task.h"

namespace mvx {

struct Spawner {
  // Makes a call that creates a thread or process, and begins to monitor the child. Returns the
  // call's result.
  int64_t Spawn(LeaderTask& task, const Call& call) const;

  // Makes the task of a thread that has just been created.
  std::function<LeaderTask&(pid_t)> add_thread;
  Numbering& numbering;
  Instrumenter& instrumenter;
  RunLedger& ledger;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SPAWN_H_
