// Loops that count or compute while they wait without a system call.
//
// The rounds of such a loop differ, and each variant has come to another. But if no way leads out,
// whatever the values that vary, the loop never ends while its thread has the turn. No follower can
// then be past it, and any round can be turned into any other by setting those values. So they are
// an input, like the time: followers take the leader's.

#ifndef MVX_MONITOR_TASK_ENDLESS_LOOP_H_
#define MVX_MONITOR_TASK_ENDLESS_LOOP_H_

#include <cstdint>
#include <optional>

#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// Looks at about `limit` instructions ahead of the interrupted thread, which may run some of them.
// If it is in such a loop, the result describes its place and its round.
std::optional<wire::Spin> FindEndlessLoop(Task& task, uint32_t limit);

// Puts the interrupted thread there. Fails if it is not in the loop yet.
bool JoinEndlessLoop(Task& task, const wire::Spin& spin);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_ENDLESS_LOOP_H_
