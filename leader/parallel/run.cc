#include "leader/parallel/run.h"

#include <utility>

#include "agents/abi/sync/clocks.h"
#include "leader/leader.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

uint32_t HolderOf(const LeaderTask& task) { return static_cast<uint32_t>(task.id()); }

// Takes clocks for a stopped thread, and records that as its agent would.
class MonitorSide {
 public:
  explicit MonitorSide(LeaderTask& task) : task_(task), wall_(task.ordering().wall()) {}

  void Acquire(Tier tier, ClockNumber number, uint8_t tag) const {
    SyncClock& clock = wall_[number];
    while (!wall_.TryLock(tier, number)) {
      AwaitClock(clock, [&clock] { return clock.word.load() == Wall::TimeOf(clock); });
    }
    Log(SyncRecord::Make(tag, number, wall_.state().times[tier]));
  }
  void Observe(ClockNumber number, uint8_t tag) const {
    Log(SyncRecord::Make(tag, number, Wall::TimeOf(wall_[number])));
  }

 private:
  void Log(const SyncRecord& record) const {
    task_.EmitRecord({reinterpret_cast<const char*>(&record), sizeof record});
  }

  LeaderTask& task_;
  Wall wall_;
};

}  // namespace

void ConfigureOrdering(LeaderTask& task, SyncState& state) {
  const RunOptions& options = task.leader().options();
  state.holder = HolderOf(task);
  state.clock_per_variable = options.threads == Threads::kPartialOrder;
  // Each process may map a named segment at another address.
  state.address_mask = options.shm_internal.empty() ? ~uint64_t{0} : kPageSize - 1;
}

void Arrive(LeaderTask& task, bool at_call) {
  Ordering& ordering = task.ordering();
  if (!ordering.active() || ordering.has_turn()) return;
  const MonitorSide side(task);
  if (at_call) ordering.wall().AnnounceCall(side);
  wire::Event event;
  event.set_turn(task.TakeTurn());
  task.Emit(std::move(event));
}

void Depart(LeaderTask& task) {
  Ordering& ordering = task.ordering();
  if (!ordering.active() || !ordering.has_turn()) return;
  task.GiveUpTurn();
  const MonitorSide side(task);
  if (!task.AgentOffset()) ordering.wall().Regain(side);
}

bool OthersRelyOn(const LeaderTask& task) {
  return task.HasTurn() ||
         (task.has_space() && task.ordering().active() && !task.slot().sync.after_call);
}

bool CountSyncRecord(Leader& leader, std::string_view record) {
  if (record.size() < sizeof(SyncRecord) || leader.threads() == Threads::kSerial) return false;
  const auto sync = Load<SyncRecord>(record.data());
  const SyncOp op = sync.op();
  if (op != SyncOp::kCall && op != SyncOp::kAfterCall && op != SyncOp::kYield)
    leader.ledger().CountSyncOp();
  return sync.valid();
}

void OrphanedClocks::Collect(LeaderTask& task) {
  if (!task.ordering().active()) return;
  const ClockSet held = task.slot().sync.held;
  for (const ClockNumber clock : held.of) {
    if (clock != 0 && task.turn().page->clocks[clock].word.load() >> 32 == HolderOf(task)) {
      orphans_.push_back({task.space().turn(), clock, task.exiting()});
    }
  }
}

void OrphanedClocks::Free(Leader& leader) {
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
      leader.link().Add(ThreadId::kRun, std::move(event));
    }
    Wall::Set(clock, time + SyncClock::kTick, leader.bell().page(), true);
  }
}

}  // namespace mvx
