#include "monitor/shm/mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/random.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"
#include "monitor/shm/stage.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

template <typename T>
std::string_view BytesIn(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Tells the agents, which may be reading meanwhile.
void PublishTable(SegmentMemory& memory) {
  Task& task = memory.task();
  Segments& segments = memory.segments();
  const std::vector<Segment> all(segments.external.all().begin(), segments.external.all().end());
  if (all.size() > SegmentTable::kCapacity) {
    task.Fail("a process has mapped more external shared segments than mvx can keep track of");
  }
  const auto put = [&](size_t offset, std::string_view bytes) {
    if (!task.space().Poke(task.variant().zone().agent + SegmentTable::kOffset + offset, bytes)) {
      task.Fail("cannot write to the variant's memory");
    }
  };
  const uint64_t head[] = {segments.bounds.start, segments.bounds.end, ++segments.version,
                           all.size()};
  put(0, BytesIn(std::span<const uint64_t>(head)));
  put(offsetof(SegmentTable, segments), BytesIn(std::span(all)));
  put(offsetof(SegmentTable, version), BytesIn(std::span<const uint64_t>(&++segments.version, 1)));
}

// mprotect or MADV_REMOVE. The latter is only made for what is the variant's own: the leader frees
// the segments' pages.
int64_t ChangeParts(SegmentMemory& memory, const MemoryCall& call) {
  SegmentMap& external = memory.segments().external;
  const uint64_t protection = call.protection;
  if (protection & ~uint64_t{PROT_READ | PROT_WRITE | PROT_EXEC}) return -EINVAL;
  for (const Stretch& part : external.Cut(call.pages())) {
    if (!part.shared) {
      const int64_t result = memory.task().tracee().Run(call.ForPart(part.range, part.range.start));
      if (IsError(result)) return result;
      continue;
    }
    if (call.punches_hole()) continue;
    MappedSegment segment = external.Within(part.range).front();
    if ((protection & PROT_EXEC) || ((protection & PROT_WRITE) && !segment.may_write))
      return -EACCES;
    segment.protection = static_cast<uint32_t>(protection);
    external.Add(segment);
    memory.OnProtection(segment);
    PublishTable(memory);
  }
  return 0;
}

// To the kernel a segment is detached when its last page is unmapped.
int64_t Detach(SegmentMemory& memory, uint64_t address) {
  std::vector<MappedSegment> parts = memory.segments().external.AttachedAt(address);
  if (parts.empty()) parts = memory.segments().internal.AttachedAt(address);
  for (const MappedSegment& part : parts) {
    memory.task().tracee().Run({SYS_munmap, {part.range.start, part.range.size()}});
    ForgetSegments(memory, part.range);
  }
  return parts.empty() ? -EINVAL : 0;
}

}  // namespace

std::optional<uint64_t> PlaceBacking(Task& task, Range room, uint64_t size) {
  // It suits huge pages of any size.
  constexpr uint64_t kAlignment = uint64_t{1} << 30;
  if (size > room.size()) return std::nullopt;
  const uint64_t from =
      room.start + RandomWord() % (room.size() - size + 1) / kAlignment * kAlignment;
  // A look at all backings would make each mapping slower than the last.
  const Range near = {from, std::min(room.end, from + size + kAlignment)};
  const std::optional<uint64_t> place = FindRoom(task, near, from, size);
  return place ? place : FindRoom(task, room, from, size);
}

void AddExternalSegment(SegmentMemory& memory, const MappedSegment& segment) {
  Range& bounds = memory.segments().bounds;
  if (bounds.end == 0) {
    BuildStage(memory.task());
    bounds = segment.range;
  }
  bounds = {std::min(bounds.start, segment.range.start), std::max(bounds.end, segment.range.end)};
  memory.segments().external.Add(segment);
  PublishTable(memory);
}

void ForgetSegments(SegmentMemory& memory, Range range) {
  Segments& segments = memory.segments();
  segments.internal.Remove(range);
  if (!segments.external.Touches(range)) return;
  for (const MappedSegment& part : segments.external.Within(range)) {
    if (part.backing != 0)
      memory.task().tracee().Run({SYS_munmap, {part.backing, part.range.size()}});
  }
  segments.external.Remove(range);
  PublishTable(memory);
}

void ForgetAfterCall(SegmentMemory& memory, const MemoryCall& call, uint64_t result) {
  if (call.OldPages().size() != 0) ForgetSegments(memory, call.OldPages());
  if (call.use == MemoryUse::kMap || call.use == MemoryUse::kRemap)
    ForgetSegments(memory, call.NewPages(result));
}

std::optional<MappedSegment> RemappedSegment(const SegmentMap& segments, const MemoryCall& call) {
  if (call.use != MemoryUse::kRemap) return std::nullopt;
  const std::vector<MappedSegment> parts =
      segments.Within(Span(call.address, PageUp(std::max<uint64_t>(call.size, 1))));
  return parts.empty() ? std::nullopt : std::optional(parts.front());
}

bool ChangesSegments(const Segments& segments, const MemoryCall& call) {
  const bool applies = call.use == MemoryUse::kProtect || call.punches_hole();
  return call.use == MemoryUse::kDetach ||
         (applies && call.address % kPageSize == 0 && segments.external.Touches(call.pages()));
}

int64_t ChangeSegments(SegmentMemory& memory, const MemoryCall& call) {
  return call.use == MemoryUse::kDetach ? Detach(memory, call.address) : ChangeParts(memory, call);
}

}  // namespace mvx
