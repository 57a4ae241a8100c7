// The seccomp filter that decides which calls stop in the monitor.
// Our own, as libseccomp cannot test the address of a call, by which the filter knows the agent.

#ifndef MVX_KERNEL_CALL_FILTER_H_
#define MVX_KERNEL_CALL_FILTER_H_

#include <linux/filter.h>

#include <cstdint>
#include <vector>

#include "kernel/syscalls/row.h"

namespace mvx {

// The ptrace event message of a call through the 32-bit interface.
inline constexpr uint64_t kForeignCallMark = 1;

// A container or a unit may have put a filter around this process. Its variants inherit that, and
// an error from it outranks a stop in the monitor, so only one side would see the call. A trap
// outranks the error in turn. So there mvx's filter traps the program's calls, with this mark.
bool HasInheritedFilter();
inline constexpr uint32_t kTrapMark = 0x6d76;
// What stops in the monitor all the same: a `read` of this descriptor, and a call from this place.
inline constexpr uint32_t kStopDescriptor = 0xffff'6d76;
inline constexpr uint32_t kMonitorSite = 0x800;

struct FilterRules {
  // The calls that the agent may make. With kLockstep, as for followers, there are none.
  Level policy = Level::kLockstep;
  // It may make local calls. With kLockstep they are those that a follower repeats.
  bool local_calls = false;
  bool holds_outputs = true;
  uint32_t secret = 0;
  // The addresses after the agent's two `syscall` instructions, or 0 where it is not used. They
  // differ in their low 32 bits only.
  uint64_t call_site = 0;
  uint64_t futex_site = 0;
};

std::vector<sock_filter> BuildCallFilter(const FilterRules& rules,
                                         bool traps = HasInheritedFilter());

// Both are safe between fork and exec, and return false with errno set.
bool InstallCallFilter(const std::vector<sock_filter>& program);
// Makes rdtsc and rdtscp fault. The setting survives exec.
bool TrapTimestampCounter();

}  // namespace mvx

#endif  // MVX_KERNEL_CALL_FILTER_H_
