// Completes whatever instruction has faulted on an external segment. Both monitors
// run it, and so make the same accesses in the same order.

#ifndef MVX_MONITOR_SHM_FAULT_H_
#define MVX_MONITOR_SHM_FAULT_H_

#include <csignal>

#include "monitor/shm/memory.h"
#include "monitor/task/shared_memory.h"

namespace mvx {

// If the thread is at a trampoline's copy of an access, moves it to where that came from, for the
// sake of handlers and backtraces. A thread that stops `for_good` also leaves a bulk function's.
void ReturnToSite(Task& task, bool for_good);

// Completes the access, if the fault in `info` is one to an external segment.
SegmentFault HandleSegmentFault(SegmentMemory& memory, siginfo_t& info);

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_FAULT_H_
