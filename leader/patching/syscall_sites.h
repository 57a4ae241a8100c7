// Decides which `syscall` sites go to the agent. Followers apply the leader's patches, so that the
// code of all variants stays equal.

#ifndef MVX_LEADER_PATCHING_SYSCALL_SITES_H_
#define MVX_LEADER_PATCHING_SYSCALL_SITES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

// Room for `size` bytes of trampolines within reach of `site`. If that takes a new mapping, it is
// made and becomes the patch's.
std::optional<uint64_t> TakeTrampolineRoom(LeaderTask& task, uint64_t site, uint64_t size,
                                           wire::Patch& patch);
void AddPoke(wire::Patch& patch, uint64_t address, const std::string& bytes);

// Counts a call that the agent could have taken. Patches its site when that begins to pay.
std::optional<wire::Patch> PatchIfHot(LeaderTask& task, uint64_t site);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_SYSCALL_SITES_H_
