#include "follower/shm/shared_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "follower/shm/sources.h"
#include "follower/task/divergence.h"
#include "follower/task/task.h"
#include "kernel/marshal/remote.h"
#include "monitor/memory/shared_file.h"
#include "monitor/memory/task_memory.h"
#include "monitor/shm/fault.h"
#include "monitor/shm/mappings.h"
#include "monitor/shm/memory.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// A follower's way to external segments: it checks each access against the leader's, and takes what
// the leader has read.
class FollowerSegmentMemory : public SegmentMemory {
 public:
  // From now on the task's address space counts as one with segments.
  explicit FollowerSegmentMemory(FollowerTask& task)
      : SegmentMemory(task, OpenState<Segments>(task.space_state().segments)), task_(task) {}

  // Whether the run has --shm-pointers, for which followers keep shadows of the segments.
  bool pointers() const { return task_.hello().shm().pointers(); }

  // The leader would have ended the run here, had it come this way too.
  [[noreturn]] void Refuse(const std::string& what, const std::string& /*remedy*/) override {
    task_.AwaitEvent();
    DivergeAt(task_, DivergenceKind::kShm, what);
  }

  bool AgreeOnInterlude() override {
    const bool attention = task_.AwaitEvent().shm().attention();
    task_.MarkMidway();
    if (attention) task_.stream().Pop();
    return attention;
  }

 private:
  void Replicate(Access& access, const Segment& segment) override {
    const Layout& layout = task_.variant().layout();
    task_.MarkMidway();
    for (bool announced = true; announced; task_.stream().Pop()) {
      task_.AwaitEvent();
      const std::string_view record = task_.stream().record();
      const auto* bytes = reinterpret_cast<const uint8_t*>(record.data());
      if (!IsAccessRecord(bytes, record.size()) ||
          !MatchesRequest(access, bytes, layout, pointers(), segment.exempt)) {
        std::string own(kMaxRequest, '\0');
        own.resize(EncodeRequest(access, layout, false, BytesOf(own).data()));
        access.done = 0;
        EncodeOutcome(access, BytesOf(own).data());
        ReturnToSite(task_, true);
        DivergeAtAccess(task_, own);
      }
      announced = Load<AccessHeader>(bytes).marks & AccessHeader::kAnnounced;
      if (!announced) TakeOutcome(bytes, access);
    }
    UseShadow(access, segment);
  }

  void MakeUnseen(Access& /*access*/, const Segment& /*segment*/) override {}

  void UseShadow(Access& access, const Segment& segment) {
    if (segment.backing == 0 || access.kind == AccessKind::kFind) return;
    const uint64_t place = segment.BackingOf(access.address);
    std::string shadow(access.done, '\0');
    task_.tracee().Read(place, shadow.data(), shadow.size());
    ApplyToShadow(access, BytesOf(shadow).data(), task_.variant().layout());
    if (Writes(access.kind)) task_.tracee().Write(place, shadow.data(), shadow.size());
  }

  FollowerTask& task_;
};

// A copy has no end of its own: only the leader knows where the segment's file ends. Returns the
// copy's file.
int Grow(Task& task, const MappedSegment& segment) {
  const Range offsets = Span(segment.offset, segment.range.size());
  const int file = static_cast<FollowerSource&>(*segment.source).file.get();
  // Its seal refuses the call if it is larger already.
  if (ftruncate(file, static_cast<off_t>(offsets.end)) != 0 && errno != EPERM) {
    task.Check(ErrnoError("cannot make a copy of a shared segment"));
  }
  return file;
}

void MapCopy(Task& task, const MappedSegment& segment, uint64_t address, uint64_t protection) {
  const int file = Grow(task, segment);
  WithInjectedFile(task, file, [&](uint64_t injected) {
    task.Check(MapFixed(task.tracee(), Span(address, segment.range.size()), protection,
                        MAP_SHARED | MAP_NORESERVE, injected, segment.offset));
  });
}

void AddExternal(FollowerSegmentMemory& memory, MappedSegment segment) {
  Task& task = memory.task();
  if (memory.pointers()) {
    const std::optional<uint64_t> place = PlaceBacking(task, kShadowBackings, segment.range.size());
    if (!place) task.Fail("there is no room for the shadow of a shared segment");
    segment.backing = *place;
    MapCopy(task, segment, segment.backing, PROT_READ | PROT_WRITE);
  }
  AddExternalSegment(memory, segment);
}

void AddInternal(SegmentMemory& memory, const MappedSegment& segment,
                 const wire::ShmMapping& mapping) {
  Task& task = memory.task();
  const int file = Grow(task, segment);
  for (const wire::ShmContent& content : mapping.contents()) {
    const std::string& bytes = content.bytes();
    if (pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(content.offset())) !=
        std::ssize(bytes)) {
      task.Fail(std::string(ErrnoError("cannot fill the copy of a shared segment").message()));
    }
  }
  memory.segments().internal.Add(segment);
}

void JoinUsers(SegmentMemory& memory, FollowerTask& task, FollowerSource& source,
               const wire::ShmMapping& mapping) {
  task.mode().OnSharing();
  if (mapping.has_turn_group()) {
    if (task.turn().members.size() != 1) task.Reject("a change of turns that cannot be made");
    // Another stream may have yet to get to its own mapping.
    Fiber::Until(
        [&] { return source.group != nullptr && source.group->id == mapping.turn_group(); });
    task.JoinTurn(source.group, true);
    for (const MappedSegment& other : memory.segments().internal.all())
      static_cast<FollowerSource&>(*other.source).group = source.group;
    task.AwaitTurn(mapping.ticket());
  }
  source.group = task.space().turn();
}

class FollowerSegments : public FollowerSharedMemory {
 public:
  bool TryMemoryCall(FollowerTask& task, const MemoryCall& call, int64_t value,
                     const wire::Result& result) override {
    for (const uint64_t id : result.shm().forgotten())
      sources_.erase(sources_.lower_bound({id, 0}), sources_.upper_bound({id, UINT64_MAX}));
    FollowerSegmentMemory memory(task);
    if (!ChangesSegments(memory.segments(), call)) return false;
    // mprotect can do part of its work and still fail, and does the same here.
    if (value == 0 || (call.use == MemoryUse::kProtect && value != -EPERM))
      ChangeSegments(memory, call);
    return true;
  }

  void AfterMemoryCall(FollowerTask& task, const MemoryCall& call, uint64_t value,
                       const wire::Result& result) override {
    FollowerSegmentMemory memory(task);
    std::optional<MappedSegment> external = RemappedSegment(memory.segments().external, call);
    std::optional<MappedSegment> internal = RemappedSegment(memory.segments().internal, call);
    ForgetAfterCall(memory, call, value);
    if (external) {
      external->range = call.NewPages(value);
      AddExternal(memory, *external);
    } else if (internal) {
      internal->range = call.NewPages(value);
      AddInternal(memory, *internal, result.shm());
    } else if (result.has_shm() &&
               (call.use == MemoryUse::kMap || call.use == MemoryUse::kAttach)) {
      AddSegment(memory, task, value, call.use == MemoryUse::kAttach, result);
    }
  }

  std::unique_ptr<SegmentBuffers> BuffersOf(FollowerTask& task) override {
    return std::make_unique<FollowerSegmentMemory>(task);
  }

  SegmentFault OnFault(FollowerTask& task, siginfo_t& info) override {
    FollowerSegmentMemory memory(task);
    return HandleSegmentFault(memory, info);
  }

  absl::Status Save(std::span<SegmentState* const> spaces, const SnapshotNames& names,
                    snapshot::State& state) override {
    return SaveSegments(sources_, spaces, names, state);
  }

  absl::Status Restore(std::span<SegmentState* const> spaces, const SnapshotThings& things,
                       const snapshot::State& state) override {
    return RestoreSegments(sources_, spaces, things, state);
  }

 private:
  std::shared_ptr<FollowerSource> Open(FollowerTask& task, const wire::ShmMapping& mapping) {
    // The leader forgets a segment only when all have unmapped it, and a shadow is not for all.
    std::erase_if(sources_, [](const auto& entry) {
      return entry.first.second != 0 && entry.second.use_count() == 1;
    });
    auto& source = sources_[{mapping.segment(), mapping.internal() ? 0 : task.turn().id}];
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

  // The variant has an inaccessible range at `address` by now.
  void AddSegment(FollowerSegmentMemory& memory, FollowerTask& task, uint64_t address,
                  bool attached, const wire::Result& result) {
    const wire::ShmMapping& mapping = result.shm();
    const std::shared_ptr<FollowerSource> source = Open(task, mapping);
    MappedSegment segment;
    segment.range = Span(address, result.mapping().size());
    segment.protection = mapping.protection();
    segment.source = source;
    segment.offset = mapping.offset();
    segment.may_write = mapping.may_write();
    segment.attached = attached;
    segment.exempt = mapping.exempt();
    if (address != task.variant().layout().FromLeader(LeaderAddress(result.mapping().address()))) {
      task.Reject("a segment without a place");
    }
    ForgetSegments(memory, segment.range);
    if (!mapping.internal()) return AddExternal(memory, segment);
    JoinUsers(memory, task, *source, mapping);
    MapCopy(task, segment, address, segment.protection);
    AddInternal(memory, segment, mapping);
  }

  FollowerSources sources_;
};

}  // namespace

std::unique_ptr<FollowerSharedMemory> MakeFollowerSharedMemory() {
  return std::make_unique<FollowerSegments>();
}

}  // namespace mvx
