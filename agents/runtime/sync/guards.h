// The guards of C++'s function-local statics.
//
// Compiled code tests a guard with a plain load, and calls the library only if it finds it unset.
// So variants disagree on who makes that call. Only the thread that gets to initialise is recorded;
// all others just wait until it is done.

#ifndef MVX_AGENTS_RUNTIME_SYNC_GUARDS_H_
#define MVX_AGENTS_RUNTIME_SYNC_GUARDS_H_

#include <cstdint>

#include "agents/abi/shared.h"
#include "agents/abi/sync/protocol.h"

namespace mvx {

// Does the work of __cxa_guard_acquire, __cxa_guard_release or __cxa_guard_abort.
uint64_t UseGuard(Slot& slot, SectionKind kind, uint64_t address);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_SYNC_GUARDS_H_
