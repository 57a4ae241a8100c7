// The sync agent's part in a call that the syscall agent handles. The thread is `ordered`.

#ifndef MVX_AGENTS_RUNTIME_SYNC_CALLS_H_
#define MVX_AGENTS_RUNTIME_SYNC_CALLS_H_

#include "agents/abi/shared.h"

namespace mvx {

// Before the call's entry. A follower repeats whatever the leader did there.
void BeforeEntry(Slot& slot);
// After the entry of a call that yields.
void AfterEntry(Slot& slot);
// After its result, unless the thread goes on to the monitor.
void AfterResult(Slot& slot);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_SYNC_CALLS_H_
