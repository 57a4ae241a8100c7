#include "leader/patching/syscall_sites.h"

#include <sys/mman.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "agents/rewrite/patcher.h"
#include "kernel/proc.h"
#include "leader/leader.h"
#include "leader/memory/mappings.h"
#include "leader/task/task.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

// A patch costs about as much as this many stops, and most sites are passed once or twice.
constexpr uint32_t kHotCount = 3;
constexpr uint64_t kRoomSize = uint64_t{32} << 10;
constexpr uint64_t kReach = uint64_t{1} << 30;
// Clear of null pointers with an offset.
constexpr uint64_t kLowestAddress = uint64_t{1} << 20;

// Where a trampoline for `site` may lie: within reach, and in the window of the site's image.
// Beside a program with a fixed address, the room above belongs to the heap.
Range Neighbourhood(const Layout& layout, uint64_t site) {
  if (!layout.images().Contains(site)) {
    return site < kReach ? Range{kLowestAddress, site} : Range();
  }
  return {std::max(PageDown(site) - kReach, layout.images().start),
          std::min(site + kReach, layout.images().end)};
}

}  // namespace

std::optional<uint64_t> TakeTrampolineRoom(LeaderTask& task, uint64_t site, uint64_t size,
                                           wire::Patch& patch) {
  size = (size + 15) & ~uint64_t{15};
  const Range near = Neighbourhood(task.monitor().layout(), site);
  std::vector<Range>& rooms = task.notes().inherited.trampoline_room;
  for (Range& room : rooms) {
    if (room.size() >= size && near.Contains(room.start))
      return std::exchange(room.start, room.start + size);
  }
  if (near.end <= near.start) return std::nullopt;
  const uint64_t room_size = PageUp(size) + kRoomSize;
  const std::optional<uint64_t> start =
      FindGap(ReadMaps(task.tracee().tid()), near, PageDown(site), room_size);
  const Range room = Span(start.value_or(0), room_size);
  if (!start ||
      !MapFixed(task.tracee(), room, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS).ok()) {
    return std::nullopt;
  }
  wire::Mapping& mapping = *patch.mutable_mapping();
  mapping.set_address(room.start);
  mapping.set_size(room.size());
  mapping.set_protection(PROT_READ | PROT_EXEC);
  mapping.set_flags(MAP_PRIVATE);
  task.notes().inherited.trampolines.push_back(room);
  rooms.push_back({room.start + size, room.end});
  return room.start;
}

void AddPoke(wire::Patch& patch, uint64_t address, const std::string& bytes) {
  wire::Poke& poke = *patch.add_pokes();
  poke.set_address(address);
  poke.set_bytes(bytes);
}

std::optional<wire::Patch> PatchIfHot(LeaderTask& task, uint64_t site) {
  uint32_t& count = task.notes().inherited.site_counts[site];
  if (count > kHotCount || ++count != kHotCount) return std::nullopt;
  if (!task.scope().PrepareToPatch(site)) return std::nullopt;
  const std::vector<MapsEntry> maps = ReadMaps(task.tracee().tid());
  const auto image = std::ranges::find_if(
      maps, [&](const MapsEntry& entry) { return entry.range.Contains(site); });
  // Code that the program makes itself may change or move at any time.
  if (image == maps.end() || image->inode == 0 || image->shared ||
      (image->protection & PROT_WRITE)) {
    return std::nullopt;
  }
  const uint64_t start = std::max(site - kPatchContext, image->range.start);
  std::string code(site + kSyscallInstructionSize - start, '\0');
  code.resize(task.tracee().Read(start, code.data(), code.size()));

  wire::Patch patch;
  const std::optional<uint64_t> room = TakeTrampolineRoom(task, site, kMaxTrampolineSize, patch);
  if (!room) return std::nullopt;
  if (const std::optional<SitePatch> made = PatchSite(code, site, *room)) {
    AddPoke(patch, *room, made->trampoline);
    AddPoke(patch, made->address, made->jump);
    ApplyPatch(task, patch);
  }
  return patch;
}

}  // namespace mvx
