#include "leader/patching/syscall_sites.h"

#include <sys/mman.h>

#include <algorithm>
#include <string>

#include "agents/rewrite/elf_file.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// How far before `site` an instruction is known to begin, if unwind information says so.
std::optional<uint64_t> DepthInFunction(const Mapping& image, uint64_t site) {
  constexpr uint64_t kMaxDepth = uint64_t{32} << 10;
  if (image.file == nullptr) return std::nullopt;
  const ElfFile file(image.file->fd.get());
  const uint64_t offset = image.offset + site - image.range.start;
  for (const ElfFile::Segment& segment : file.code_segments()) {
    if (offset - segment.offset >= segment.bytes.size()) continue;
    const uint64_t address = segment.address + offset - segment.offset;
    std::optional<uint64_t> start = file.BoundaryBefore(address);
    while (start && address - *start < kPatchContext) {
      const std::optional<uint64_t> earlier = file.BoundaryBefore(*start - 1);
      if (!earlier || *earlier >= *start) break;
      start = earlier;
    }
    if (start && address - *start <= std::min(kMaxDepth, site - image.range.start))
      return address - *start;
  }
  return std::nullopt;
}

// Code that the program makes itself may change or move at any time.
std::optional<Mapping> ImageAround(Task& task, uint64_t site) {
  std::optional<Mapping> image = MappingAt(task, site);
  if (image && (image->inode == 0 || image->shared || (image->protection & PROT_WRITE)))
    image.reset();
  return image;
}

}  // namespace

bool SyscallSites::Count(uint64_t site, uint32_t hot) {
  constexpr uint32_t kTried = UINT32_MAX;
  uint32_t& count = counts_[site];
  if (count == kTried || ++count < hot) return false;
  count = kTried;
  return true;
}

std::optional<SitePatch> PlanSyscallSite(Task& task, uint64_t site, uint64_t room, bool may_relay) {
  const std::optional<Mapping> image = ImageAround(task, site);
  if (!image) return std::nullopt;
  const std::optional<uint64_t> depth = DepthInFunction(*image, site);
  const uint64_t start = std::max(site - depth.value_or(kPatchContext), image->range.start);
  std::string code(site + kSyscallInstructionSize - start, '\0');
  code.resize(task.tracee().Read(start, code.data(), code.size()));
  std::string after(may_relay ? kRelayContext : 0, '\0');
  after.resize(task.tracee().Read(site + kSyscallInstructionSize, after.data(), after.size()));
  return PatchSite(code, site, room, depth.has_value(), after);
}

std::optional<wire::Patch> PatchSyscallSite(Task& task, Trampolines& trampolines, uint64_t site) {
  if (!ImageAround(task, site)) return std::nullopt;
  Patcher patcher(task, trampolines);
  const std::optional<uint64_t> room = patcher.TakeRoom(site, kMaxTrampolineSize);
  if (!room) return std::nullopt;
  // A short jump cannot be written while other threads run.
  if (const auto made = PlanSyscallSite(task, site, *room, !task.mode().parallel())) {
    patcher.Poke(*room, made->trampoline);
    if (!made->relay.empty()) patcher.Poke(made->relay_address, made->relay);
    patcher.Poke(made->address, made->jump);
  }
  return patcher.Apply();
}

}  // namespace mvx
