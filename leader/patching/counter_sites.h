#ifndef MVX_LEADER_PATCHING_COUNTER_SITES_H_
#define MVX_LEADER_PATCHING_COUNTER_SITES_H_

#include <cstdint>
#include <optional>

#include "leader/patching/images.h"

namespace mvx {

bool IsCounter(const Instruction& instruction);
// Appends a trampoline's code for one instruction.
void MoveOrReadCounter(const Instruction& instruction, Assembler& out);

// Leads the rdtsc or rdtscp at `site` to the agent, if that is safe. Returns what has to be
// announced to the followers.
std::optional<wire::Patch> PatchCounterSite(Task& task, Trampolines& trampolines,
                                            ImageCache& images, uint64_t site);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_COUNTER_SITES_H_
