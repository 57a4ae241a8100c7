// The sync agent's part in a call that the syscall agent handles. The thread is `ordered`.

#ifndef MVX_AGENTS_RUNTIME_SYNC_CALLS_H_
#define MVX_AGENTS_RUNTIME_SYNC_CALLS_H_

#include "agents/abi/shared.h"

namespace mvx {

// Ticks the call clock before the call's entry. A follower repeats whatever the leader did there.
void BeforeEntry(Slot& slot);
// Lets go of the thread's clocks, after the entry of a call that yields.
void AfterEntry(Slot& slot);
// Takes the clocks back after the call's result, unless the thread goes on to the monitor.
void AfterResult(Slot& slot);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_SYNC_CALLS_H_
