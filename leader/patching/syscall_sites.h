// Decides which `syscall` instructions are led to the agent.

#ifndef MVX_LEADER_PATCHING_SYSCALL_SITES_H_
#define MVX_LEADER_PATCHING_SYSCALL_SITES_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "leader/patching/patcher.h"

namespace mvx {

// How often each site of one address space has stopped in the monitor. A fork copies it.
class SyscallSites {
 public:
  // Counts a call that the agent could have taken. Returns true once, when a patch begins to pay.
  bool Count(uint64_t site);
  // New code has been mapped, perhaps where a site was.
  void Forget() { counts_.clear(); }

 private:
  absl::flat_hash_map<uint64_t, uint32_t> counts_;
};

// Patches the site if that is safe. Returns what has to be announced to the followers.
std::optional<wire::Patch> PatchSyscallSite(Task& task, Trampolines& trampolines, uint64_t site);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_SYSCALL_SITES_H_
