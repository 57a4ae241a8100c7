// The code that leads from a hot site to the shared-memory agent.

#ifndef MVX_AGENTS_REWRITE_SHM_TRAMPOLINES_H_
#define MVX_AGENTS_REWRITE_SHM_TRAMPOLINES_H_

#include <cstdint>
#include <optional>

#include "agents/rewrite/assembler.h"
#include "agents/rewrite/instruction.h"
#include "shm/instruction.h"

namespace mvx {

// Empty unless the agent can make the instruction's access.
std::optional<MemoryInstruction> DescribeForAgent(const Instruction& instruction);

// Appends what takes the place of `instruction`. Returns the address of the instruction's copy.
uint64_t WriteAccessTrampoline(const Instruction& instruction, const MemoryInstruction& access,
                               Assembler& out);

// Appends what goes before `first`, where a bulk function begins. `has_result` says that rax is set
// there already.
void WriteBulkTrampoline(AccessOrigin function, const Instruction& first, bool has_result,
                         Assembler& out);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SHM_TRAMPOLINES_H_
