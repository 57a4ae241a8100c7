// The catch-all: completes whatever instruction has faulted on an external segment. Both monitors
// run it, and so make the same accesses in the same order.

#ifndef MVX_MONITOR_SHM_FAULT_H_
#define MVX_MONITOR_SHM_FAULT_H_

#include <csignal>
#include <cstdint>
#include <optional>

#include "monitor/shm/memory.h"

namespace mvx {

bool IsSegmentFault(Task& task, const Segments& segments, const siginfo_t& fault);

// If the thread is at a trampoline's copy of an access, moves it to where that came from, for the
// sake of handlers and backtraces. A thread that stops `for_good` also leaves a bulk function's.
void ReturnToSite(Task& task, bool for_good);

struct Completion {
  // The fault that the program gets instead. The thread is stopped so that it can take it.
  std::optional<siginfo_t> fault;
  // An agent could have made the access.
  bool suits_agent = false;
};

Completion CompleteSegmentAccess(SegmentMemory& memory, const siginfo_t& fault);

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_FAULT_H_
