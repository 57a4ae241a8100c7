#include "follower/task/mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "follower/memory/file_fetcher.h"
#include "follower/task/task.h"
#include "kernel/marshal/text.h"
#include "kernel/memory_calls.h"
#include "kernel/sandbox.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"
#include "monitor/patching/patches.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

constexpr uint64_t kAnonymous = MAP_ANONYMOUS | MAP_NORESERVE;

// The variant's descriptor for `file`.
uint64_t Inject(FollowerTask& task, const wire::File& file) {
  FollowerSpace& space = task.space_state();
  if (!file.sha256().empty() && file.sha256() == space.injected_hash) return space.injected;
  const std::shared_ptr<const MappedFile> fetched = task.Check(task.owner().fetcher().Fetch(file));
  if (!space.injector) {
    // What the parent of a fork had open.
    task.tracee().Run({SYS_close_range, {kStubDescriptor + 1, ~0U}});
    space.injector = task.Check(FdInjector::Open(task.tracee(), task.process().pid,
                                                 task.variant().zone().injection_page()));
  }
  space.injected = task.Check(space.injector->Inject(task.tracee(), {fetched->fd.get()})).front();
  space.injected_hash = file.sha256();
  return space.injected;
}

// The kernel remaps only within one of its own mappings, and may keep neighbours apart here that it
// has joined on the leader. It does so in a joiner, which has filled each on its own.
void RemapInParts(FollowerTask& task, const MemoryCall& call, Call real) {
  const uint64_t target = real.args[4];
  const uint64_t new_size = PageUp(call.new_size);
  const Range old = Span(call.address, PageUp(real.args[1]));
  const Range kept = Span(old.start, std::min(old.size(), new_size));
  for (const MapsEntry& entry :
       ParseMaps(task.Check(ReadFile(ProcPath(task.tracee().tid(), "maps"))))) {
    if (!entry.range.Overlaps(kept)) continue;
    const Range part = {std::max(entry.range.start, kept.start),
                        std::min(entry.range.end, kept.end)};
    const uint64_t offset = part.start - old.start;
    real.args[0] = part.start;
    real.args[1] = part.size();
    real.args[2] = part.end == kept.end ? new_size - offset : part.size();
    real.args[4] = target + offset;
    Repeat(task, real);
  }
  if (kept.end < old.end) Repeat(task, {SYS_munmap, {kept.end, old.end - kept.end}});
}

int64_t Remap(FollowerTask& task, const MemoryCall& call, int64_t leaders) {
  const uint64_t address = OwnRange(task, leaders, call.new_size).start;
  Call real = call.call;
  real.args[3] = address == call.address ? 0 : real.args[3] | MREMAP_MAYMOVE | MREMAP_FIXED;
  real.args[4] = address;
  if (const int64_t result = task.tracee().Run(real); result == -EFAULT && real.args[1] != 0) {
    RemapInParts(task, call, real);
  } else if (IsError(result)) {
    Repeat(task, real);
  }
  return static_cast<int64_t>(address);
}

// The kernel's own heap lies elsewhere, so this one is ordinary memory.
int64_t MoveBreak(FollowerTask& task, int64_t leaders) {
  const uint64_t end = task.variant().layout().FromLeader(LeaderAddress(leaders));
  const uint64_t before = PageUp(std::exchange(task.space_state().heap_end, end));
  const Range change = {std::min(before, PageUp(end)), std::max(before, PageUp(end))};
  if (change.Overlaps(task.variant().layout().reserved()))
    task.Reject("a heap that lies in the agent");
  if (PageUp(end) > before) {
    task.Check(MapFixed(task.tracee(), change, PROT_READ | PROT_WRITE, MAP_PRIVATE | kAnonymous));
  } else if (change.size() != 0) {
    Repeat(task, {SYS_munmap, {change.start, change.size()}});
  }
  return static_cast<int64_t>(end);
}

int64_t RepeatMemoryCall(FollowerTask& task, const MemoryCall& call, int64_t value,
                         const wire::Result& result) {
  if (call.use == MemoryUse::kBreak) return MoveBreak(task, value);
  // The leader describes a new mapping for an mremap that duplicates a segment.
  if (call.use == MemoryUse::kRemap && !result.has_mapping()) {
    const int64_t address = Remap(task, call, value);
    MirrorPatch(task, result.patch());
    return address;
  }
  if (call.use != MemoryUse::kMap && call.use != MemoryUse::kAttach &&
      call.use != MemoryUse::kRemap) {
    Repeat(task, call.call);
    return value;
  }
  MirrorMapping(task, result.mapping());
  MirrorPatch(task, result.patch());
  return static_cast<int64_t>(task.variant().layout().FromLeader(LeaderAddress(value)));
}

}  // namespace

Range OwnRange(FollowerTask& task, uint64_t address, uint64_t size) {
  const Layout& layout = task.variant().layout();
  const Range range = Span(layout.FromLeader(LeaderAddress(address)), size);
  if (range.Overlaps(layout.reserved())) task.Reject("an address that lies in the agent");
  return range;
}

void Repeat(FollowerTask& task, const Call& call) {
  if (const int64_t result = task.tracee().Run(call); IsError(result)) {
    task.Fail(absl::StrCat(CallName(call.number), " failed here and not on the leader: ",
                           strerror(static_cast<int>(-result))));
  }
}

int64_t MirrorMemoryCall(FollowerTask& task, const RemoteCall& remote, int64_t value,
                         const wire::Result& result) {
  const MemoryCall call = MemoryCall(remote.row(), remote.call()).Normalized();
  task.space_state().has_fork_advice |= call.concerns_forks();
  FollowerSharedMemory& shared = task.owner().shared_memory();
  const bool has_segments =
      task.space_state().has_segments() || result.has_shm() || call.use == MemoryUse::kDetach;
  if (has_segments && shared.TryMemoryCall(task, call, value, result)) return value;
  if (call.FailedHalfway(value)) task.tracee().Run(call.call);
  if (result.done_size() != 0 &&
      (call.use == MemoryUse::kProtect || call.use == MemoryUse::kAdvise))
    task.tracee().Run(call.ForPart(
        Span(call.address, std::min(result.done_size(), PageUp(call.size))), call.address));
  if (IsError(value)) return value;
  const int64_t own = RepeatMemoryCall(task, call, value, result);
  if (has_segments) shared.AfterMemoryCall(task, call, own, result);
  return own;
}

void MirrorMapping(FollowerTask& task, const wire::Mapping& mapping) {
  const Range range = OwnRange(task, mapping.address(), mapping.size());
  if (mapping.has_file()) {
    // Always private: the file may be in the cache, which other runs use.
    task.Check(MapFixed(task.tracee(), range, mapping.protection(), MAP_PRIVATE | MAP_NORESERVE,
                        Inject(task, mapping.file()), mapping.offset()));
    RecordFile(task, mapping);
  } else {
    const uint64_t flags = mapping.flags() & (MAP_SHARED | MAP_PRIVATE | MAP_GROWSDOWN);
    task.Check(MapFixed(task.tracee(), range, mapping.protection(), flags | kAnonymous));
  }
  ApplyPokes(task, mapping.pokes());
}

void MirrorPatch(FollowerTask& task, const wire::Patch& patch) {
  if (patch.has_mapping()) MirrorMapping(task, patch.mapping());
  ApplyPatch(task, patch);
}

}  // namespace mvx
