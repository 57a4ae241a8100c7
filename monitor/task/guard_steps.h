#ifndef MVX_MONITOR_TASK_GUARD_STEPS_H_
#define MVX_MONITOR_TASK_GUARD_STEPS_H_

#include <cstdint>

#include "kernel/syscalls/row.h"

namespace mvx {

// Where a thread has its stack canary and then its pointer guard, from its thread pointer.
inline constexpr uint64_t kGuardsOffset = 0x28;

// glibc takes its stack canary and pointer guard from AT_RANDOM just after three calls with which
// it sets up its first thread. This is how far a program is with those.
enum class GuardStep : uint8_t { kSetFs, kTidAddress, kRobustList, kExchanged, kDone };

// The step after a call, before which the thread pointer was `fs_base`.
constexpr GuardStep NextGuardStep(GuardStep step, const Syscall& row, uint64_t fs_base) {
  switch (step) {
    case GuardStep::kSetFs:
      return row.effect == Effect::kSetsThreadPointer && fs_base == 0 ? GuardStep::kTidAddress
                                                                      : step;
    case GuardStep::kTidAddress:
      if (row.handling == Handling::kTidAddress) return GuardStep::kRobustList;
      return fs_base == 0 ? GuardStep::kSetFs : GuardStep::kDone;
    case GuardStep::kRobustList:
      return row.handling == Handling::kRobustList ? GuardStep::kExchanged : GuardStep::kDone;
    case GuardStep::kExchanged:
      return row.effect == Effect::kRegistersRseq ? step : GuardStep::kDone;
    case GuardStep::kDone:
      break;
  }
  return step;
}

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_GUARD_STEPS_H_
