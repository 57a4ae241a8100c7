#include "leader/shm/internal.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

// The parts of `wanted` that are not among `had`, to which it adds them.
std::vector<Range> Claim(RangeMap<bool>& had, Range wanted) {
  std::vector<Range> lacking;
  for (Range rest = wanted; rest.size() != 0; rest.start = had.FirstPart(rest).end) {
    if (had.Find(rest.start) == nullptr) lacking.push_back(had.FirstPart(rest));
  }
  had.Set(wanted, true);
  return lacking;
}

}  // namespace

void Ship(LeaderTask& task, const MappedSegment& segment, uint64_t address,
          wire::ShmMapping& mapping) {
  constexpr uint64_t kPiece = uint64_t{64} << 10;
  auto& source = static_cast<LeaderSource&>(*segment.source);
  uint64_t total = 0;
  for (const Range range : Claim(source.shipped, Span(segment.offset, segment.range.size()))) {
    for (uint64_t offset = range.start; offset < range.end; offset += kPiece) {
      std::string bytes(std::min(kPiece, range.end - offset), '\0');
      bytes.resize(
          task.tracee().Read(address + offset - segment.offset, bytes.data(), bytes.size()));
      if (bytes.empty()) break;  // The file ends.
      if (bytes.find_first_not_of('\0') == std::string::npos) continue;
      if ((total += bytes.size()) > kMaxShipment) {
        task.Fail(
            "an internal segment holds more than 1 GiB as it is mapped, which cannot travel.\n"
            "Leave it out of --shm-internal.");
      }
      wire::ShmContent& content = *mapping.add_contents();
      content.set_offset(offset);
      content.set_bytes(std::move(bytes));
    }
  }
}

std::shared_ptr<TurnGroup> OtherGroup(LeaderTask& task, const LeaderSource& source) {
  std::shared_ptr<TurnGroup> group = source.group.lock();
  return group != nullptr && group != task.space().turn() && !group->members.empty() ? group
                                                                                     : nullptr;
}

void AddInternalSegment(LeaderSegmentMemory& memory, MappedSegment segment,
                        wire::ShmMapping& mapping) {
  LeaderTask& task = memory.leading();
  auto& source = static_cast<LeaderSource&>(*segment.source);
  task.space_state().memory.shares_memory = true;
  task.tracee().StopBeforeDeath();
  task.mode().OnSharing();
  if (const std::shared_ptr<TurnGroup> group = OtherGroup(task, source)) {
    task.JoinTurn(group, memory.setup().run.uses_rings());
    for (const MappedSegment& other : memory.segments().internal.all())
      static_cast<LeaderSource&>(*other.source).group = group;
    mapping.set_turn_group(group->id);
    mapping.set_ticket(task.TakeTurn());
  }
  source.group = task.space().turn();
  const uint64_t size = segment.range.size();
  task.tracee().Run({SYS_mprotect, {segment.backing, size, PROT_READ}});
  Ship(task, segment, segment.backing, mapping);
  if (task.tracee().Run({SYS_mprotect, {segment.backing, size, segment.protection}}) != 0 ||
      IsError(task.tracee().Run(
          {SYS_mremap,
           {segment.backing, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, segment.range.start}}))) {
    task.Fail("cannot move an internal segment into place");
  }
  segment.backing = 0;
  memory.segments().internal.Add(segment);
}

}  // namespace mvx
