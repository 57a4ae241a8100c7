// Decides which `syscall` instructions are led to the agent.

#ifndef MVX_LEADER_PATCHING_SYSCALL_SITES_H_
#define MVX_LEADER_PATCHING_SYSCALL_SITES_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "agents/rewrite/detour.h"
#include "leader/patching/patcher.h"

namespace mvx {

// How often each site of one address space has stopped in the monitor. A fork copies it.
class SyscallSites {
 public:
  // A patch costs about as much as this many stops, and most sites are passed once or twice. Every
  // program makes a few local calls as it starts, and a patch for rdtsc has to study the file.
  static constexpr uint32_t kHot = 3;
  static constexpr uint32_t kHotLocal = 12;
  static constexpr uint32_t kHotCounter = 100;

  // Counts a stop that the agent could have saved. Returns true once, when there have been `hot`.
  bool Count(uint64_t site, uint32_t hot);
  // New code has been mapped, perhaps where a site was.
  void Forget() { counts_.clear(); }

 private:
  absl::flat_hash_map<uint64_t, uint32_t> counts_;
};

// A patch for the site with its trampoline at `room`, if that is safe.
std::optional<SitePatch> PlanSyscallSite(Task& task, uint64_t site, uint64_t room,
                                         bool may_relay = false);

// Patches the site if that is safe. Returns what has to be announced to the followers.
std::optional<wire::Patch> PatchSyscallSite(Task& task, Trampolines& trampolines, uint64_t site);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_SYSCALL_SITES_H_
