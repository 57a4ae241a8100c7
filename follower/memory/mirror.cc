#include "follower/memory/mirror.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "follower/follower.h"
#include "follower/task/task.h"
#include "kernel/marshal/text.h"
#include "kernel/memory_calls.h"
#include "kernel/sandbox.h"
#include "kernel/syscalls/results.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

constexpr uint64_t kAnonymous = MAP_ANONYMOUS | MAP_NORESERVE;

// The variant's descriptor for `file`.
uint64_t Inject(FollowerTask& task, const wire::File& file) {
  FollowerSpace& notes = task.notes();
  if (!file.sha256().empty() && file.sha256() == notes.injected_hash) return notes.injected;
  const std::shared_ptr<const MappedFile> fetched =
      task.Check(task.follower().fetcher().Fetch(file));
  if (!notes.injector) {
    // What the parent of a fork had open.
    task.tracee().Run({SYS_close_range, {kStubDescriptor + 1, ~0U}});
    notes.injector = task.Check(FdInjector::Open(task.tracee(), task.process().pid,
                                                 task.monitor().zone().injection_page()));
  }
  notes.injected = task.Check(notes.injector->Inject(task.tracee(), {fetched->fd.get()})).front();
  notes.injected_hash = file.sha256();
  return notes.injected;
}

int64_t Remap(FollowerTask& task, Call call, int64_t leaders) {
  const uint64_t address = OwnRange(task, leaders, call.args[2]).start;
  call.args[3] = address == call.args[0] ? 0 : call.args[3] | MREMAP_MAYMOVE | MREMAP_FIXED;
  call.args[4] = address;
  Repeat(task, call);
  return static_cast<int64_t>(address);
}

// The kernel's own heap lies elsewhere, so this one is ordinary memory.
int64_t MoveBreak(FollowerTask& task, int64_t leaders) {
  const uint64_t end = task.monitor().layout().FromLeader(LeaderAddress(leaders));
  const uint64_t before = PageUp(std::exchange(task.notes().inherited.heap_end, end));
  const Range change = {std::min(before, PageUp(end)), std::max(before, PageUp(end))};
  if (change.Overlaps(task.monitor().layout().reserved()))
    task.Reject("a heap that lies in the agent");
  if (PageUp(end) > before) {
    task.Check(MapFixed(task.tracee(), change, PROT_READ | PROT_WRITE, MAP_PRIVATE | kAnonymous));
  } else if (change.size() != 0) {
    Repeat(task, {SYS_munmap, {change.start, change.size()}});
  }
  return static_cast<int64_t>(end);
}

}  // namespace

Range OwnRange(FollowerTask& task, uint64_t address, uint64_t size) {
  const Layout& layout = task.monitor().layout();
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
  const Call& call = remote.call();
  const Handling handling = remote.row()->handling;
  // These can do part of their work and still fail.
  if (handling == Handling::kChangeMapping && value == -ENOMEM && call.number != SYS_munmap) {
    task.tracee().Run(NormalizeMemoryCall(call));
  }
  if (IsError(value)) return value;
  switch (handling) {
    case Handling::kMap:
      MirrorMapping(task, result.mapping());
      MirrorPatch(task, result.patch());
      return task.monitor().layout().FromLeader(LeaderAddress(value));
    case Handling::kRemap:
      return Remap(task, call, value);
    case Handling::kBreak:
      return MoveBreak(task, value);
    default:
      Repeat(task, NormalizeMemoryCall(call));
      return value;
  }
}

void MirrorMapping(FollowerTask& task, const wire::Mapping& mapping) {
  const Range range = OwnRange(task, mapping.address(), mapping.size());
  if (mapping.has_file()) {
    // Always private: the file may be in the cache, which other runs use.
    task.Check(MapFixed(task.tracee(), range, mapping.protection(), MAP_PRIVATE | MAP_NORESERVE,
                        Inject(task, mapping.file()), mapping.offset()));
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
