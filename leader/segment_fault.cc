// A leading thread's way through the catch-all.

#include "monitor/segment_fault.h"

#include <utility>

#include "leader/leader.h"
#include "leader/segment_port.h"
#include "leader/task.h"

namespace mvx {

bool LeaderTask::OnSegmentFault(siginfo_t& info) {
  if (!IsSegmentFault(*this, notes().inherited.segments, info)) return false;
  // A loop that polls a segment makes no call and cannot be stepped, so this is the place to get
  // in.
  const bool attention = deferred_.deliverable() || must_yield_;
  if (attention) {
    wire::Event event;
    event.mutable_shm()->set_attention(true);
    Emit(std::move(event));
  }
  LeaderPort port(*this);
  const Completion completion = CompleteSegmentAccess(port, info);
  if (completion.fault) {
    info = *completion.fault;
    return false;
  }
  if (attention) Interlude();
  return true;
}

}  // namespace mvx
