#include "follower/shm/mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "follower/follower.h"
#include "follower/memory/mirror.h"
#include "follower/shm/memory.h"
#include "follower/task/mirror.h"
#include "follower/task/task.h"
#include "kernel/fd_injector.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/shared_file.h"
#include "monitor/shm/mappings.h"

namespace mvx {

namespace {

// A copy has no end of its own: only the leader knows where the segment's file ends.
void Grow(FollowerTask& task, const MappedSegment& segment) {
  const Range offsets = Span(segment.offset, segment.range.size());
  const int file = static_cast<FollowerSource&>(*segment.source).file.get();
  // Its seal refuses the call if it is larger already.
  if (ftruncate(file, static_cast<off_t>(offsets.end)) != 0 && errno != EPERM) {
    task.Check(ErrnoError("cannot make a copy of a shared segment"));
  }
}

void MapCopy(FollowerTask& task, const MappedSegment& segment, uint64_t address,
             uint64_t protection) {
  Grow(task, segment);
  Tracee& tracee = task.tracee();
  FdInjector injector = task.Check(
      FdInjector::Open(tracee, task.process().pid, task.monitor().zone().injection_page()));
  const int file = static_cast<FollowerSource&>(*segment.source).file.get();
  task.Check(MapFixed(tracee, Span(address, segment.range.size()), protection,
                      MAP_SHARED | MAP_NORESERVE,
                      task.Check(injector.Inject(tracee, {file})).front(), segment.offset));
  injector.Close(tracee);
}

void AddExternal(FollowerSegmentMemory& port, FollowerTask& task, MappedSegment segment) {
  if (task.hello().shm().pointers()) {
    const std::optional<uint64_t> place = PlaceBacking(task, kShadowBackings, segment.range.size());
    if (!place) task.Fail("there is no room for the shadow of a shared segment");
    segment.backing = *place;
    MapCopy(task, segment, segment.backing, PROT_READ | PROT_WRITE);
  }
  AddExternalSegment(port, segment);
}

void AddInternal(FollowerTask& task, const MappedSegment& segment,
                 const wire::ShmMapping& mapping) {
  Grow(task, segment);
  const int file = static_cast<FollowerSource&>(*segment.source).file.get();
  for (const wire::ShmContent& content : mapping.contents()) {
    const std::string& bytes = content.bytes();
    if (pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(content.offset())) !=
        std::ssize(bytes)) {
      task.Fail(std::string(ErrnoError("cannot fill the copy of a shared segment").message()));
    }
  }
  task.notes().inherited.segments.internal.Add(segment);
}

std::shared_ptr<FollowerSource> Open(FollowerTask& task, const wire::ShmMapping& mapping) {
  // The leader forgets a segment only when all have unmapped it, and a shadow is not for all.
  std::erase_if(task.follower().segments(), [](const auto& entry) {
    return entry.first.second != 0 && entry.second.use_count() == 1;
  });
  auto& source =
      task.follower().segments()[{mapping.segment(), mapping.internal() ? 0 : task.turn().id}];
  if (source == nullptr) {
    auto made = std::make_shared<FollowerSource>();
    made->id = mapping.segment();
    if (mapping.internal() || task.hello().shm().pointers()) {
      made->file = task.Check(CreateSharedFile("mvx-segment"));
    }
    source = std::move(made);
  }
  return source;
}

void JoinUsers(FollowerTask& task, FollowerSource& source, const wire::ShmMapping& mapping) {
  task.mode().OnSharing();
  if (mapping.has_turn_group()) {
    if (task.turn().members.size() != 1) task.Reject("a change of turns that cannot be made");
    // Another stream may have yet to get to its own mapping.
    Fiber::Until(
        [&] { return source.group != nullptr && source.group->id == mapping.turn_group(); });
    task.JoinTurn(source.group, true);
    for (const MappedSegment& other : task.notes().inherited.segments.internal.all())
      static_cast<FollowerSource&>(*other.source).group = source.group;
    task.AwaitTurn(mapping.ticket());
  }
  source.group = task.space().turn();
}

// The variant has an inaccessible range at `address` by now.
void AddSegment(FollowerSegmentMemory& port, FollowerTask& task, uint64_t address, bool attached,
                const wire::Result& result) {
  const wire::ShmMapping& mapping = result.shm();
  const std::shared_ptr<FollowerSource> source = Open(task, mapping);
  MappedSegment segment;
  segment.range = Span(address, result.mapping().size());
  segment.protection = mapping.protection();
  segment.source = source;
  segment.offset = mapping.offset();
  segment.may_write = mapping.may_write();
  segment.attached = attached;
  if (address != task.monitor().layout().FromLeader(LeaderAddress(result.mapping().address()))) {
    task.Reject("a segment without a place");
  }
  ForgetSegments(port, segment.range);
  if (!mapping.internal()) return AddExternal(port, task, segment);
  JoinUsers(task, *source, mapping);
  MapCopy(task, segment, address, segment.protection);
  AddInternal(task, segment, mapping);
}

int64_t Remap(FollowerSegmentMemory& port, FollowerTask& task, const RemoteCall& remote,
              int64_t value, const wire::Result& result) {
  const Call& call = remote.call();
  std::optional<MappedSegment> external = RemappedSegment(port.segments().external, call);
  std::optional<MappedSegment> internal = RemappedSegment(port.segments().internal, call);
  const Range range =
      Span(task.monitor().layout().FromLeader(LeaderAddress(value)), PageUp(call.args[2]));
  if (result.has_mapping()) {
    MirrorMapping(task, result.mapping());
  } else {
    MirrorCall(task, remote, value, result);
  }
  ForgetAfterCall(port, call, range.start);
  if (external) {
    external->range = range;
    AddExternal(port, task, *external);
  } else if (internal) {
    internal->range = range;
    AddInternal(task, *internal, result.shm());
  }
  return static_cast<int64_t>(range.start);
}

}  // namespace

std::optional<int64_t> MirrorWithSegments(FollowerTask& task, const RemoteCall& remote,
                                          int64_t value, const wire::Result& result) {
  const Call& call = remote.call();
  const Handling handling = remote.row()->handling;
  if (handling != Handling::kMap && handling != Handling::kRemap &&
      handling != Handling::kChangeMapping) {
    return MirrorCall(task, remote, value, result);
  }
  FollowerSources& sources = task.follower().segments();
  for (const uint64_t id : result.shm().forgotten()) {
    sources.erase(sources.lower_bound({id, 0}), sources.upper_bound({id, UINT64_MAX}));
  }
  FollowerSegmentMemory port(task);
  if (ChangesSegments(port.segments(), call)) {
    // mprotect can do part of its work and still fail, and does the same here.
    if (value == 0 || (call.number == SYS_mprotect && value != -EPERM)) ChangeSegments(port, call);
    return value;
  }
  if (handling == Handling::kRemap && !IsError(value))
    return Remap(port, task, remote, value, result);
  const std::optional<int64_t> own = MirrorCall(task, remote, value, result);
  if (!own || IsError(*own)) return own;
  ForgetAfterCall(port, call, *own);
  if (handling == Handling::kMap && result.has_shm()) {
    AddSegment(port, task, *own, call.number == SYS_shmat, result);
  }
  return own;
}

}  // namespace mvx
