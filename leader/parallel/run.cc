#include "leader/parallel/run.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "monitor/parallel/thread.h"

namespace mvx {

class ParallelRun::Thread : public ParallelThread {
 public:
  Thread(LeaderTask& task, ParallelRun& run)
      : ParallelThread(task, run.threads_ == Threads::kTotalOrder), task_(task), run_(run) {}

  void OnNewSlot() override {
    ParallelThread::OnNewSlot();
    SyncState& state = task_.slot().sync;
    state.holder = holder();
    state.clock_per_variable = run_.threads_ == Threads::kPartialOrder;
    state.address_mask = run_.segments_move_ ? kPageSize - 1 : ~uint64_t{0};
  }

  void OnLeaveSpace() override {
    if (!parallel()) return;
    const ClockSet held = task_.slot().sync.held;
    for (const ClockNumber clock : held.of) {
      if (clock != 0 && wall()[clock].word.load() >> 32 == holder())
        run_.orphans_.push_back({task_.space().turn(), clock, task_.exiting() && !time_of_death_});
    }
  }

  // Robust mutexes are used under the process's clock. A process that holds other clocks or has a
  // ticket cannot wait for it, since its holder may be waiting for those.
  void AwaitTimeToDie() override {
    if (!parallel()) return;
    const auto any_thread = [this](const auto& test) {
      return std::ranges::any_of(task_.process().threads, [&](Task* thread) {
        return thread->has_space() && test(*thread);
      });
    };
    const auto has_clock = [](Task& thread) { return thread.mode().time_of_death().has_value(); };
    const auto holds_up_others = [](Task& thread) {
      return !thread.slot().sync.held.empty() || thread.slot().turn.claim != TurnClaim::kNone;
    };
    SyncClock& clock = wall()[kProcessClock];
    AwaitClock(clock, [&] {
      if (any_thread(has_clock)) return true;
      const bool may_wait = !any_thread(holds_up_others);
      if (wall().state().held.of[kProcessTier] != 0 && clock.word.load() >> 32 == holder())
        return true;
      if (clock.word.load() != Wall::TimeOf(clock) ||
          !wall().TryLock(kProcessTier, kProcessClock)) {
        wall().state().held.of[kProcessTier] = 0;
        return !may_wait;
      }
      time_of_death_ = wall().state().times[kProcessTier];
      return true;
    });
  }
  std::optional<uint32_t> time_of_death() const override { return time_of_death_; }

  void EnterMonitor(bool at_call) override {
    if (!parallel() || task_.took_turn()) return;
    if (at_call) wall().AnnounceCall(*this);
    task_.TakeTurnAndTell();
  }

  void LeaveMonitor() override {
    if (!parallel() || !task_.took_turn()) return;
    task_.GiveUpTurn();
    if (!task_.AgentOffset()) wall().Regain(*this);
  }

  bool TakeSyncRecord(std::string_view record) override {
    if (record.size() < sizeof(SyncRecord)) return false;
    const auto sync = Load<SyncRecord>(record.data());
    const SyncOp op = sync.op();
    if (op != SyncOp::kCall && op != SyncOp::kAfterCall && op != SyncOp::kYield)
      run_.ledger_.CountSyncOp();
    return sync.valid();
  }

  // With these two, the wall takes clocks for the stopped thread and logs that as its agent would.
  void Acquire(Tier tier, ClockNumber number, uint8_t tag) {
    SyncClock& clock = wall()[number];
    while (!wall().TryLock(tier, number)) {
      AwaitClock(clock, [&clock] { return clock.word.load() == Wall::TimeOf(clock); });
    }
    Log(SyncRecord::Make(tag, number, wall().state().times[tier]));
  }
  void Observe(ClockNumber number, uint8_t tag) {
    Log(SyncRecord::Make(tag, number, Wall::TimeOf(wall()[number])));
  }

 private:
  uint32_t holder() const { return static_cast<uint32_t>(task_.id()); }
  void Log(const SyncRecord& record) {
    task_.EmitRecord({reinterpret_cast<const char*>(&record), sizeof record});
  }

  LeaderTask& task_;
  ParallelRun& run_;
  std::optional<uint32_t> time_of_death_;
};

void ParallelRun::Attach(LeaderTask& task) {
  ++thread_count_;
  task.set_mode(std::make_unique<Thread>(task, *this));
}

void ParallelRun::Describe(wire::Hello& hello) const {
  hello.set_parallel(true);
  hello.set_one_clock(threads_ == Threads::kTotalOrder);
}

void ParallelRun::Serve() {
  for (const Orphan& orphan : std::exchange(orphans_, {})) {
    if (orphan.group->members.empty()) continue;
    SyncClock& clock = orphan.group->page->clocks[orphan.clock];
    const uint32_t time = Wall::TimeOf(clock);
    if (!orphan.expected) {
      wire::Event event;
      wire::SkippedTurn& skipped = *event.mutable_skipped_turn();
      skipped.set_turn_group(orphan.group->id);
      skipped.set_clock(orphan.clock);
      skipped.set_ticket(time);
      link_.Add(ThreadId::kRun, std::move(event));
    }
    Wall::Set(clock, time + SyncClock::kTick, bell_.page(), true);
  }
}

void ParallelRun::Explain(wire::Divergence& divergence) const {
  if (thread_count_ <= 1) return;
  absl::StrAppend(divergence.mutable_hint(),
                  " Threads ran in parallel, so the cause may also be a data race, or "
                  "synchronisation that mvx cannot see. Run the program with --threads serial, "
                  "which is right for both.");
}

}  // namespace mvx
