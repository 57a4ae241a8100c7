// Calls that would work otherwise under mvx than natively, if the kernel got them as they are.

#ifndef MVX_LEADER_TASK_SUBSTITUTES_H_
#define MVX_LEADER_TASK_SUBSTITUTES_H_

#include <cstdint>
#include <optional>

#include "kernel/marshal/remote.h"
#include "leader/task/task.h"

namespace mvx {

// How many bytes of the call's array the kernel looks at, where its row has a Bound; or else
// kNoSendLimit.
uint64_t FindBound(LeaderTask& task, const RemoteCall& call);

// Does the work of `real` in another way, if it has to be, and returns its result.
std::optional<int64_t> MakeSubstitute(LeaderTask& task, const FileCall& call, const Call& real);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SUBSTITUTES_H_
