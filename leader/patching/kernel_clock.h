// Lets the leader's agent read clocks through the kernel's vDSO, without a system call. That code
// uses rdtsc, so it serves only while the processor does not fault on that: see patched_code.h.

#ifndef MVX_LEADER_PATCHING_KERNEL_CLOCK_H_
#define MVX_LEADER_PATCHING_KERNEL_CLOCK_H_

#include <cstdint>
#include <span>

#include "kernel/proc.h"
#include "monitor/task/task.h"

namespace mvx {

// After an exec: moves the kernel's vDSO and its data out of the program's way if the run is
// `allowed` to use them, and else unmaps them. Returns the address of its clock_gettime, or 0.
uint64_t TakeKernelClock(Task& task, std::span<const MapsEntry> parts, bool allowed);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_KERNEL_CLOCK_H_
