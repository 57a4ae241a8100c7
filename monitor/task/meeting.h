// Meetings, by which a thread is pre-empted in any computation.
//
// Without a hardware counter, a place in a computation can be named only by the thread's state
// there. A follower may be ahead of the leader, so followers first *hold* the thread, and the
// leader runs on until it is likely to have overtaken them. It then stops and *offers* its state.
// Each follower runs to that state by its own instructions, and takes no value from the leader.
// If all arrive, the leader *takes* the place for an interlude. Else it runs on, and offers
// another.

#ifndef MVX_MONITOR_TASK_MEETING_H_
#define MVX_MONITOR_TASK_MEETING_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernel/tracee.h"

namespace mvx {

// The most pieces of memory that an offer has. Each lies within one page.
inline constexpr size_t kMaxMeetingPages = 80;

// The general registers by their numbers, and then two words for each of xmm0 to xmm15, of the x87
// stack, and of the upper halves of ymm0 to ymm15.
inline constexpr size_t kFirstVectorWord = 16;
inline constexpr size_t kFirstX87Word = kFirstVectorWord + 32;
inline constexpr size_t kRegisterWords = kFirstX87Word + 16 + 32;
std::vector<uint64_t> RegisterWords(Tracee& tracee);

struct GuardValues {
  uint64_t canary = 0;
  uint64_t pointer_guard = 0;
};
GuardValues GuardsOf(Tracee& tracee);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_MEETING_H_
