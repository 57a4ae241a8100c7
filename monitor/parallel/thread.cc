#include "monitor/parallel/thread.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "agents/embedded.h"

namespace mvx {

namespace {

// glibc's signal for pthread_cancel.
constexpr int kCancel = 32;
// Handlers that never return leave their entries behind.
constexpr size_t kMaxInterrupted = 64;

}  // namespace

Wall ParallelThread::wall() const {
  Slot& slot = task_.slot();
  return {slot.sync, *task_.turn().page, task_.variant().bell().page(), task_.variant().leads()};
}

void ParallelThread::OnNewSlot() {
  shares_memory_ = false;
  interrupted_.clear();
  SyncState& state = task_.slot().sync;
  const uint64_t agent = task_.variant().zone().agent;
  state.enter = agent + AgentOffsets().enter_section;
  state.leave = agent + AgentOffsets().leave_section;
  state.access = agent + AgentOffsets().order_access;
  state.wrapper = task_.space().code().section_wrapper;
  state.one_clock = one_clock_;
}

void ParallelThread::OnBirth(ThreadMode& parents_mode, bool is_fork) {
  auto& parent = static_cast<ParallelThread&>(parents_mode);
  if (is_fork) {
    task_.slot().sync.wanted = parent.task_.slot().sync.wanted;
    interrupted_ = parent.interrupted_;
  }
  if (&task_.turn() != &parent.task_.turn()) return;
  OnSharing();
  parent.OnSharing();
}

void ParallelThread::BeginCall(bool yields) {
  if (parallel()) wall().BeginCall(yields);
}

void ParallelThread::ReleaseClocks() {
  if (parallel()) wall().ReleaseFrom(kProcessTier);
}

void ParallelThread::EnterHandler(int signal, uint64_t frame) {
  // Cancellation unwinds the section, whose own clean-up still needs its clocks.
  if (signal == kCancel) return;
  std::erase_if(interrupted_, [frame](const auto& entry) { return entry.first == frame; });
  if (interrupted_.size() == kMaxInterrupted) interrupted_.erase(interrupted_.begin());
  interrupted_.emplace_back(frame, std::exchange(task_.slot().sync.wanted, {}));
  ReleaseClocks();
}

void ParallelThread::LeaveHandler(uint64_t frame) {
  const auto entry = std::ranges::find(interrupted_, frame, &std::pair<uint64_t, ClockSet>::first);
  if (entry == interrupted_.end()) return;
  ReleaseClocks();
  task_.slot().sync.wanted = entry->second;
  interrupted_.erase(entry);
}

ThreadMode::Memento ParallelThread::Remember() const {
  Memento memento = {shares_memory_, {}};
  for (const auto& [frame, wanted] : interrupted_)
    memento.interrupted.insert(memento.interrupted.end(), {frame, std::bit_cast<uint64_t>(wanted)});
  return memento;
}

void ParallelThread::Recall(const Memento& memento) {
  shares_memory_ = memento.parallel;
  const std::vector<uint64_t>& words = memento.interrupted;
  for (size_t i = 0; i + 1 < words.size() && interrupted_.size() < kMaxInterrupted; i += 2)
    interrupted_.emplace_back(words[i], std::bit_cast<ClockSet>(words[i + 1]));
}

void AwaitClock(SyncClock& clock, const std::function<bool()>& done) {
  ++clock.monitor_waits;
  const absl::Cleanup leave = [&clock] { --clock.monitor_waits; };
  Fiber::Until(done);
}

}  // namespace mvx
