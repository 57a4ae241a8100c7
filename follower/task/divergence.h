// Reports that a thread does not do what the next event of its stream says. All of these run on the
// task's fiber, with the thread stopped, and end the run.

#ifndef MVX_FOLLOWER_TASK_DIVERGENCE_H_
#define MVX_FOLLOWER_TASK_DIVERGENCE_H_

#include <csignal>
#include <string>

#include "kernel/marshal/remote.h"
#include "proto/divergence_kind.h"

namespace mvx {

class FollowerTask;

// `own` is the call's entry record.
[[noreturn]] void DivergeAtCall(FollowerTask& task, const RemoteCall& call, const std::string& own);
[[noreturn]] void DivergeAtIdPlace(FollowerTask& task, const std::string& own);
// `own` is the access's record.
[[noreturn]] void DivergeAtAccess(FollowerTask& task, const std::string& own);
[[noreturn]] void DivergeAtFault(FollowerTask& task, const siginfo_t& fault);
[[noreturn]] void DivergeByTimeout(FollowerTask& task);
// The thread has come to another sync op than the leader's did, or to one too many.
[[noreturn]] void DivergeOutOfStep(FollowerTask& task);
// `doing` is escaped text.
[[noreturn]] void DivergeInSyncOp(FollowerTask& task, const std::string& doing);
[[noreturn]] void DivergeAt(FollowerTask& task, DivergenceKind kind, const std::string& doing);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_DIVERGENCE_H_
