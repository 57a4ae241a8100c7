#include "monitor/parallel/thread.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "agents/embedded.h"
#include "monitor/monitor.h"
#include "monitor/task/task.h"

namespace mvx {

namespace {

// glibc's signal for pthread_cancel.
constexpr int kCancel = 32;
// Handlers that never return leave their entries behind.
constexpr size_t kMaxInterrupted = 64;

}  // namespace

Wall Ordering::wall() const {
  Slot& slot = task_.slot();
  return {slot.sync, *task_.turn().page, task_.monitor().bell().page(), slot.setup.leads};
}

void Ordering::Reset(bool alone) {
  active_ = false;
  has_turn_ = alone;
  interrupted_.clear();
  SyncState& state = task_.slot().sync;
  const uint64_t agent = task_.monitor().zone().agent;
  state.enter = agent + AgentOffsets().enter_section;
  state.leave = agent + AgentOffsets().leave_section;
  state.access = agent + AgentOffsets().order_access;
  state.wrapper = task_.space().code().section_wrapper;
  state.one_clock = task_.monitor().threads() == Threads::kTotalOrder;
}

void Ordering::Activate() { task_.slot().sync.ordered = active_ = true; }

void Ordering::Inherit(Ordering& parent, bool is_fork) {
  if (task_.monitor().threads() == Threads::kSerial) return;
  if (is_fork) {
    task_.slot().sync.wanted = parent.task_.slot().sync.wanted;
    interrupted_ = parent.interrupted_;
  }
  if (&task_.turn() != &parent.task_.turn()) return;
  Activate();
  parent.Activate();
}

void Ordering::Release() const {
  if (active_) wall().ReleaseFrom(kProcessTier);
}

void Ordering::EnterHandler(int signal, uint64_t frame) {
  // Cancellation unwinds the section, whose own clean-up still needs its clocks.
  if (task_.monitor().threads() == Threads::kSerial || signal == kCancel) return;
  std::erase_if(interrupted_, [frame](const auto& entry) { return entry.first == frame; });
  if (interrupted_.size() == kMaxInterrupted) interrupted_.erase(interrupted_.begin());
  interrupted_.emplace_back(frame, std::exchange(task_.slot().sync.wanted, {}));
  Release();
}

void Ordering::LeaveHandler(uint64_t frame) {
  const auto entry = std::ranges::find(interrupted_, frame, &std::pair<uint64_t, ClockSet>::first);
  if (entry == interrupted_.end()) return;
  Release();
  task_.slot().sync.wanted = entry->second;
  interrupted_.erase(entry);
}

void AwaitClock(SyncClock& clock, const std::function<bool()>& done) {
  ++clock.monitor_waits;
  const absl::Cleanup leave = [&clock] { --clock.monitor_waits; };
  Fiber::Until(done);
}

}  // namespace mvx
