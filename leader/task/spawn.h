#ifndef MVX_LEADER_TASK_SPAWN_H_
#define MVX_LEADER_TASK_SPAWN_H_

#include <cstdint>

#include "kernel/syscalls/table.h"

namespace mvx {

class LeaderTask;

// Makes a call that creates a thread or process, and begins to monitor the child. Returns the
// call's result.
int64_t Spawn(LeaderTask& task, const Call& call);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SPAWN_H_
