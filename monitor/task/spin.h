// Loops that wait without a system call.
//
// A thread that has the turn is alone with its memory. If one round of a loop leaves the registers
// and all memory that it touches as they were, the loop never ends and all its rounds are alike.
// Any round is then as good as any other to deliver a signal or switch threads, in every variant.

#ifndef MVX_MONITOR_TASK_SPIN_H_
#define MVX_MONITOR_TASK_SPIN_H_

#include <cstdint>
#include <optional>

#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

inline constexpr uint32_t kMaxSpinPeriod = 12288;

// Steps the interrupted thread for at most `limit` instructions. If it is in such a loop, the
// thread is left at a point that other variants can find, and the result describes that point.
std::optional<wire::Spin> FindSpin(Task& task, uint32_t limit);

// Brings the interrupted thread to that point. Fails if it is not in the loop yet.
bool JoinSpin(Task& task, const wire::Spin& spin);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_SPIN_H_
