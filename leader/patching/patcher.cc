#include "leader/patching/patcher.h"

#include <sys/mman.h>

#include <algorithm>
#include <string>
#include <utility>

#include "monitor/memory/task_memory.h"
#include "monitor/patching/patches.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

constexpr uint64_t kRoomSize = uint64_t{32} << 10;
constexpr uint64_t kReach = uint64_t{1} << 30;
// Clear of null pointers with an offset.
constexpr uint64_t kLowestAddress = uint64_t{1} << 20;

// Where a trampoline for `site` may lie: within reach, and in the window of the site's image.
// Beside a program with a fixed address, the room above belongs to the heap.
Range Neighbourhood(const Layout& layout, uint64_t site) {
  for (const Range part : {layout.plain_images(), layout.aligned_images(), kPinnedImages}) {
    if (part.Contains(site))
      return {std::max(PageDown(site) - kReach, part.start), std::min(site + kReach, part.end)};
  }
  return site < kReach ? Range{kLowestAddress, site} : Range();
}

}  // namespace

bool Trampolines::Contains(uint64_t address) const {
  return std::ranges::any_of(rooms_,
                             [&](const Room& room) { return room.range.Contains(address); });
}

std::optional<uint64_t> Patcher::TakeRoom(uint64_t site, uint64_t size) {
  size = (size + 15) & ~uint64_t{15};
  const Range near = Neighbourhood(task_.variant().layout(), site);
  for (auto& [range, next_free] : trampolines_.rooms_) {
    if (range.end - next_free >= size && near.Contains(next_free))
      return std::exchange(next_free, next_free + size);
  }
  if (near.end <= near.start) return std::nullopt;
  const uint64_t room_size = PageUp(size) + kRoomSize;
  const std::optional<uint64_t> start = FindRoom(task_, near, PageDown(site), room_size);
  const Range room = Span(start.value_or(0), room_size);
  constexpr uint64_t kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  if (!start || !MapFixed(task_.tracee(), room, PROT_READ | PROT_EXEC, kFlags).ok())
    return std::nullopt;
  wire::Mapping& mapping = *patch_.mutable_mapping();
  mapping.set_address(room.start);
  mapping.set_size(room.size());
  mapping.set_protection(PROT_READ | PROT_EXEC);
  mapping.set_flags(MAP_PRIVATE);
  trampolines_.rooms_.push_back({room, room.start + size});
  return room.start;
}

void Patcher::Poke(uint64_t address, std::string_view bytes) {
  wire::Poke& poke = *patch_.add_pokes();
  poke.set_address(address);
  poke.set_bytes(std::string(bytes));
}

void Patcher::Redirect(uint64_t from, uint64_t to) {
  wire::Redirect& redirect = *patch_.add_redirects();
  redirect.set_from(from);
  redirect.set_to(to);
}

wire::Patch Patcher::Apply() {
  ApplyPatch(task_, patch_);
  return std::exchange(patch_, {});
}

}  // namespace mvx
