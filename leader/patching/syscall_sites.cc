#include "leader/patching/syscall_sites.h"

#include <sys/mman.h>

#include <algorithm>
#include <string>

#include "agents/rewrite/detour.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// A patch costs about as much as this many stops, and most sites are passed once or twice.
constexpr uint32_t kHotCount = 3;
}  // namespace

bool SyscallSites::Count(uint64_t site) {
  uint32_t& count = counts_[site];
  return count < kHotCount && ++count == kHotCount;
}

std::optional<wire::Patch> PatchSyscallSite(Task& task, Trampolines& trampolines, uint64_t site) {
  const std::optional<Mapping> image = MappingAt(task, site);
  // Code that the program makes itself may change or move at any time.
  if (!image || image->inode == 0 || image->shared || (image->protection & PROT_WRITE)) {
    return std::nullopt;
  }
  const uint64_t start = std::max(site - kPatchContext, image->range.start);
  std::string code(site + kSyscallInstructionSize - start, '\0');
  code.resize(task.tracee().Read(start, code.data(), code.size()));

  Patcher patcher(task, trampolines);
  const std::optional<uint64_t> room = patcher.TakeRoom(site, kMaxTrampolineSize);
  if (!room) return std::nullopt;
  if (const std::optional<SitePatch> made = PatchSite(code, site, *room)) {
    patcher.Poke(*room, made->trampoline);
    patcher.Poke(made->address, made->jump);
  }
  return patcher.Apply();
}

}  // namespace mvx
