// The kernel writes to a priority-inheriting lock while other threads run, which no follower could
// repeat. So the monitor changes the lock's word itself, as an output of a call that has the turn,
// and lets threads sleep on it as on a plain futex. Waiting for such a lock is the same call made
// again and again: it marks the word, it sleeps, and at last it finds the word free.

#ifndef MVX_LEADER_TASK_PRIORITY_LOCKS_H_
#define MVX_LEADER_TASK_PRIORITY_LOCKS_H_

#include "kernel/marshal/remote.h"
#include "leader/task/task.h"

namespace mvx {

// Publishes and makes a call with Handling::kPriorityLock.
void HandlePriorityLock(LeaderTask& task, RemoteCall& call, Lockstep& lockstep);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_PRIORITY_LOCKS_H_
