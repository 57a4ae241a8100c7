// Loops that wait without a system call.
//
// A thread that has the turn is alone with its memory. If one round of a loop leaves the registers
// and all memory that it touches as they were, the loop never ends and all its rounds are alike.
// Any round is then as good as any other to deliver a signal or switch threads, in every variant.

#ifndef MVX_MONITOR_SPIN_H_
#define MVX_MONITOR_SPIN_H_

#include <cstdint>
#include <optional>

#include "monitor/task.h"

namespace mvx {

inline constexpr uint32_t kMaxSpinPeriod = 4096;

struct Spin {
  // An instruction that runs once in each round.
  uint64_t address = 0;
  // The number of instructions in a round.
  uint32_t period = 0;
};

// Steps the interrupted thread for at most `limit` instructions. If it is in such a loop, the
// thread is left at `stop_at`, or, without one, at an address of this function's choice.
std::optional<Spin> FindSpin(Task& task, uint32_t limit, std::optional<uint64_t> stop_at);

}  // namespace mvx

#endif  // MVX_MONITOR_SPIN_H_
