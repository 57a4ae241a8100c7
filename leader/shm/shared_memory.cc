// A leading thread's way through the catch-all.

#include <utility>

#include "leader/leader.h"
#include "leader/shm/memory.h"
#include "leader/shm/patching.h"
#include "leader/task/task.h"
#include "monitor/shm/fault.h"

namespace mvx {

std::optional<Phase> LeaderTask::OnSegmentFault(siginfo_t& info) {
  const Segments& segments = notes().inherited.segments;
  if (!IsSegmentFault(*this, segments, info)) {
    if (segments.bounds.end != 0) ReturnToSite(*this, false);
    return std::nullopt;
  }
  const uint64_t site = regs().rip;
  // A loop that polls a segment makes no call and cannot be stepped, so this is the place to get
  // in.
  const bool attention = wants_interlude() || IsNearlyHot(*this, site);
  if (attention) {
    wire::Event event;
    event.mutable_shm()->set_attention(true);
    Emit(std::move(event));
  }
  LeaderSegmentMemory port(*this);
  const Completion completion = CompleteSegmentAccess(port, info);
  if (completion.fault) {
    info = *completion.fault;
    ReturnToSite(*this, false);
    return std::nullopt;
  }
  if (completion.suits_agent) PatchAccessIfHot(*this, site);
  return InterludeIf(attention);
}

}  // namespace mvx
