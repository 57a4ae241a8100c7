// The dynamic loader does the same in every process, and most processes end before any of its sites
// has stopped often enough for a patch. So a run remembers where a loader has stopped, and patches
// those places in each later process before its first instruction.

#ifndef MVX_LEADER_PATCHING_LOADER_PATCH_H_
#define MVX_LEADER_PATCHING_LOADER_PATCH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "kernel/cpu.h"
#include "leader/patching/images.h"

namespace mvx {

// For one file. Its addresses count from the start of the loader's image.
class LoaderPatch {
 public:
  // A process that has yet to run, with the loader at `base`.
  struct Target {
    Task& task;
    Trampolines& trampolines;
    ImageCache& images;
    const CpuModel& cpu;
    uint64_t base = 0;
  };

  // A cpuid, rdtsc or `syscall` instruction. The agent must take the calls that the last makes.
  void AddSite(uint64_t address);
  // Returns what has to be announced to the followers.
  std::optional<wire::Patch> Apply(const Target& target);

 private:
  std::set<uint64_t> sites_;
  wire::Patch made_;
  // Where `made_` has its trampolines. Empty if it is out of date.
  std::optional<uint64_t> room_;
};

class LoaderPatches {
 public:
  std::shared_ptr<LoaderPatch> For(const std::string& sha256);

 private:
  std::map<std::string, std::shared_ptr<LoaderPatch>> patches_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_LOADER_PATCH_H_
