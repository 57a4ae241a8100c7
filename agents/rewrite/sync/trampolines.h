// The code that leads from a synchronising site to the sync agent.

#ifndef MVX_AGENTS_REWRITE_SYNC_TRAMPOLINES_H_
#define MVX_AGENTS_REWRITE_SYNC_TRAMPOLINES_H_

#include "agents/rewrite/assembler.h"
#include "agents/rewrite/instruction.h"
#include "agents/rewrite/sync/sites.h"

namespace mvx {

// Whether the agent can run the instruction on a copy of its operand.
bool CanOrder(const Instruction& instruction);

// Appends what takes the place of `instruction`, which is at `site`.
void WriteSyncTrampoline(const SyncSite& site, const Instruction& instruction, Assembler& out);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SYNC_TRAMPOLINES_H_
