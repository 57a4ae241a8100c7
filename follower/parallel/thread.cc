#include "follower/parallel/thread.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "agents/abi/sync/clocks.h"
#include "agents/embedded.h"
#include "follower/task/divergence.h"
#include "monitor/parallel/thread.h"

namespace mvx {

namespace {

std::optional<SyncRecord> NextSyncRecord(FollowerTask& task) {
  task.AwaitEvent();
  const std::string_view record = task.stream().record();
  if (task.stream().event() != nullptr || record.size() != sizeof(SyncRecord)) return std::nullopt;
  return Load<SyncRecord>(record.data());
}

class FollowingParallelThread : public ParallelThread {
 public:
  explicit FollowingParallelThread(FollowerTask& task)
      : ParallelThread(task, task.hello().one_clock()), task_(task) {}

  // The thread takes the turn if the leader's did.
  void EnterMonitor(bool at_call) override {
    if (!at_call && task_.AgentOffset() == AgentOffsets().out_of_step) DivergeOutOfStep(task_);
    if (!parallel() || task_.took_turn()) return;
    while (NextSyncRecord(task_).value_or(SyncRecord()).Is(SyncRecord::Tag(SyncOp::kCall)) &&
           wall().AnnounceCall(*this)) {
    }
    if (task_.AwaitEvent().has_turn()) task_.FollowTurn();
  }

  void LeaveMonitor() override {
    if (!parallel()) return;
    if (task_.took_turn()) task_.GiveUpTurn();
    // The agent may be in the middle of an operation, or on its way to the monitor with a call.
    if (!task_.AgentOffset() && task_.slot().handoff.stage == Handoff::kUntouched)
      wall().Regain(*this);
  }

  void Watch(Clock::time_point now) override;
  void OnInterrupt() override {
    if (deadlocked_) DivergeInSyncOp(task_, "waits for a thread that does not come");
  }

  // With these two, the wall takes clocks for the stopped thread as its agent would.
  void Acquire(Tier tier, ClockNumber /*clock*/, uint8_t tag) { wall().Hold(tier, Take(tag)); }
  void Observe(ClockNumber /*clock*/, uint8_t tag) { Take(tag); }

 private:
  SyncRecord Take(uint8_t tag) {
    const std::optional<SyncRecord> record = NextSyncRecord(task_);
    if (!record || !record->Is(tag)) DivergeAt(task_, DivergenceKind::kSync, "returns from a call");
    SyncClock& clock = wall()[record->clock()];
    wall().state().waits = true;
    task_.Rest([&] {
      AwaitClock(clock, [&] { return Wall::Reached(clock, record->time) || deadlocked_; });
    });
    wall().state().waits = false;
    OnInterrupt();
    task_.stream().Pop();
    return *record;
  }

  FollowerTask& task_;
  // The search for a deadlock: how many looks in a row have found the same progress.
  Clock::time_point next_look_;
  uint64_t progress_ = 0;
  int64_t looks_ = 0;
  bool deadlocked_ = false;
};

// Notices that the thread waits for another which will never come. That takes a data race, or a
// forged record: the leader's own order cannot deadlock.
void FollowingParallelThread::Watch(Clock::time_point now) {
  constexpr int64_t kIntervalMs = 200;
  if (deadlocked_ || now < next_look_ || !task_.has_space() || !parallel()) return;
  next_look_ = now + std::chrono::milliseconds(kIntervalMs);

  // What the thread waits for came before its own event, so it is in the same batch or the next.
  bool stuck = !task_.stream().empty() && task_.slot().sync.waits;
  uint64_t progress = 0;
  for (size_t i = 0; stuck && i < task_.turn().members.size(); ++i) {
    const auto& member = static_cast<const FollowerTask&>(*task_.turn().members[i]);
    if (member.stream().empty()) {
      stuck = !member.in_program() || member.slot().sleep.sleeping != 0 || member.slot().sync.waits;
    } else {
      stuck = member.slot().sync.waits;
      if (member.stream().batch() <= task_.stream().batch() + 1)
        progress += member.stream().progress();
    }
  }
  looks_ = stuck && progress == std::exchange(progress_, progress) ? looks_ + 1 : 0;
  // The next batch may be late, but not by more than the leader's patience.
  const auto patience_ms =
      static_cast<int64_t>(std::clamp<uint64_t>(task_.hello().timeout_ms(), 3000, 30'000));
  deadlocked_ = looks_ > patience_ms / kIntervalMs;
  if (deadlocked_ && task_.in_program()) task_.tracee().Interrupt();
}

}  // namespace

std::unique_ptr<ThreadMode> FollowInParallel(FollowerTask& task) {
  return std::make_unique<FollowingParallelThread>(task);
}

void AwaitProcessClock(const std::shared_ptr<TurnGroup>& group, uint32_t time) {
  SyncClock& clock = group->page->clocks[kProcessClock];
  AwaitClock(clock, [&] { return Wall::Reached(clock, time); });
}

void SkipClock(const std::shared_ptr<TurnGroup>& group, const wire::SkippedTurn& skipped,
               RunPage& run) {
  SyncClock& clock = group->page->clocks[static_cast<ClockNumber>(skipped.clock())];
  AwaitClock(clock,
             [&] { return Wall::Reached(clock, skipped.ticket()) || group->members.empty(); });
  // Here the thread may have got to the end of its section.
  if (Wall::TimeOf(clock) == skipped.ticket())
    Wall::Set(clock, skipped.ticket() + SyncClock::kTick, run, false);
}

}  // namespace mvx
