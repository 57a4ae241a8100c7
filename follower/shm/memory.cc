#include "follower/shm/memory.h"

#include <string_view>

#include "follower/task/divergence.h"
#include "kernel/marshal/remote.h"
#include "monitor/shm/fault.h"
#include "monitor/variant.h"

namespace mvx {

FollowerSegmentMemory::FollowerSegmentMemory(FollowerTask& task)
    : SegmentMemory(task, OpenState<Segments>(task.space_state().segments)), task_(task) {}

// The leader would have ended the run here, had it come this way too.
void FollowerSegmentMemory::Refuse(const std::string& what, const std::string& /*remedy*/) {
  task_.AwaitEvent();
  DivergeAt(task_, DivergenceKind::kShm, what);
}

void FollowerSegmentMemory::UseShadow(Access& access, const Segment& segment) {
  if (segment.backing == 0 || access.kind == AccessKind::kFind) return;
  const uint64_t place = segment.BackingOf(access.address);
  std::string shadow(access.done, '\0');
  task_.tracee().Read(place, shadow.data(), shadow.size());
  ApplyToShadow(access, BytesOf(shadow).data(), task_.variant().layout());
  if (Writes(access.kind)) task_.tracee().Write(place, shadow.data(), shadow.size());
}

void FollowerSegmentMemory::Replicate(Access& access, const Segment& segment) {
  const Layout& layout = task_.variant().layout();
  for (bool announced = true; announced; task_.stream().Pop()) {
    task_.AwaitEvent();
    const std::string_view record = task_.stream().record();
    const auto* bytes = reinterpret_cast<const uint8_t*>(record.data());
    if (!IsAccessRecord(bytes, record.size()) ||
        !MatchesRequest(access, bytes, layout, pointers())) {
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

bool FollowerSegmentMemory::AgreeOnInterlude() {
  if (!task_.AwaitEvent().shm().attention()) return false;
  task_.stream().Pop();
  return true;
}

}  // namespace mvx
