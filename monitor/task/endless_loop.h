// Loops that count or compute while they wait without a system call.
//
// The rounds of such a loop differ, and each variant has come to another. But if no branch and no
// address in a round depends on what differs, the loop never ends while its thread has the turn. No
// follower can then be past it, and any round can be turned into any other by setting the values
// that vary. So these are an input, like the time: followers take the leader's.
//
// A round may have inner loops that do end. Those are not stepped, but run up to a breakpoint.

#ifndef MVX_MONITOR_TASK_ENDLESS_LOOP_H_
#define MVX_MONITOR_TASK_ENDLESS_LOOP_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// How long the leader lets an inner loop run, to get to its end.
inline constexpr auto kLongestSkip = std::chrono::milliseconds(50);

// Steps the interrupted thread for about `limit` instructions. If it is in such a loop, it is left
// at the start of a round, which the result describes.
std::optional<wire::Spin> FindEndlessLoop(Task& task, uint32_t limit);

// Brings the interrupted thread to that round. Fails if it is not in the loop yet. The event loop
// has to interrupt the thread now and then, during either call.
bool JoinEndlessLoop(Task& task, const wire::Spin& spin);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_ENDLESS_LOOP_H_
