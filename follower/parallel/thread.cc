#include "follower/parallel/thread.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agents/abi/sync/clocks.h"
#include "follower/follower.h"
#include "follower/task/divergence.h"
#include "follower/task/task.h"

namespace mvx {

namespace {

std::optional<SyncRecord> NextSyncRecord(FollowerTask& task) {
  task.AwaitEvent();
  const std::string_view record = task.stream().record();
  if (task.stream().event() != nullptr || record.size() != sizeof(SyncRecord)) return std::nullopt;
  return Load<SyncRecord>(record.data());
}

// Takes clocks for a stopped thread, as its agent would.
class MonitorSide {
 public:
  explicit MonitorSide(FollowerTask& task) : task_(task), wall_(task.ordering().wall()) {}

  void Acquire(Tier tier, ClockNumber /*clock*/, uint8_t tag) const { wall_.Hold(tier, Take(tag)); }
  void Observe(ClockNumber /*clock*/, uint8_t tag) const { Take(tag); }

 private:
  SyncRecord Take(uint8_t tag) const {
    const std::optional<SyncRecord> record = NextSyncRecord(task_);
    if (!record || !record->Is(tag)) DivergeAt(task_, DivergenceKind::kSync, "returns from a call");
    SyncClock& clock = wall_[record->clock()];
    wall_.state().waits = true;
    AwaitClock(clock,
               [&] { return Wall::Reached(clock, record->time) || task_.deadlock().found(); });
    wall_.state().waits = false;
    if (task_.deadlock().found()) DivergeByDeadlock(task_);
    task_.stream().Pop();
    return *record;
  }

  FollowerTask& task_;
  Wall wall_;
};

}  // namespace

void Arrive(FollowerTask& task) {
  if (!task.ordering().active() || task.ordering().has_turn()) return;
  const MonitorSide side(task);
  while (NextSyncRecord(task).value_or(SyncRecord()).Is(SyncRecord::Tag(SyncOp::kCall)) &&
         task.ordering().wall().AnnounceCall(side)) {
  }
  if (task.stream().event() != nullptr && task.stream().event()->has_turn()) task.FollowTurn();
}

void Depart(FollowerTask& task) {
  Ordering& ordering = task.ordering();
  if (!ordering.active()) return;
  if (ordering.has_turn()) task.GiveUpTurn();
  const MonitorSide side(task);
  // The agent may be in the middle of an operation, or on its way to the monitor with a call.
  if (!task.AgentOffset() && task.slot().handoff.stage == Handoff::kUntouched)
    ordering.wall().Regain(side);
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

bool DeadlockWatch::Look(FollowerTask& task, Clock::time_point now) {
  constexpr int64_t kIntervalMs = 200;
  if (found_ || now < next_look_ || !task.has_space() || !task.ordering().active()) return false;
  next_look_ = now + std::chrono::milliseconds(kIntervalMs);

  // What the thread waits for came before its own event, so it is in the same batch or the next.
  bool stuck = !task.stream().empty() && task.slot().sync.waits;
  uint64_t progress = 0;
  for (size_t i = 0; stuck && i < task.turn().members.size(); ++i) {
    const auto& member = static_cast<const FollowerTask&>(*task.turn().members[i]);
    if (member.stream().empty()) {
      stuck = !member.in_program() || member.slot().sleep.sleeping != 0 || member.slot().sync.waits;
    } else {
      stuck = member.slot().sync.waits;
      if (member.stream().batch() <= task.stream().batch() + 1)
        progress += member.stream().progress();
    }
  }
  looks_ = stuck && progress == std::exchange(progress_, progress) ? looks_ + 1 : 0;
  // The next batch may be late, but not by more than the leader's patience.
  const auto patience_ms = static_cast<int64_t>(
      std::clamp<uint64_t>(task.follower().hello().timeout_ms(), 3000, 30'000));
  return found_ = looks_ > patience_ms / kIntervalMs;
}

namespace {

// The agent has saved them at the top of its stack.
user_regs_struct RegistersAtAccess(FollowerTask& task) {
  const Slot& slot = task.slot();
  const auto saved = Load<SavedRegisters>(std::end(slot.stack) - sizeof(SavedRegisters));
  user_regs_struct regs = task.regs();
  regs.rsp = slot.frame.program_stack;
  regs.rbp = saved.of[5];
  if (const auto site = task.tracee().Read<AccessSite>(slot.sync.site))
    regs.rip = slot.sync.site + site->origin;
  return regs;
}

// The agent and the trampolines have no unwind information, so the backtrace would end in them.
[[noreturn]] void DivergeInProgram(FollowerTask& task, const std::string& doing) {
  task.AwaitEvent();
  if (task.AgentOffset()) {
    user_regs_struct& regs = task.regs();
    const uint64_t stack = task.slot().frame.program_stack;
    const uint64_t caller = task.tracee().Read<uint64_t>(stack).value_or(0);
    if (caller - task.space().code().section_wrapper < kPageSize) {
      regs.rip = caller;
      regs.rsp = stack + 8;
      regs.rbp = regs.rsp + MVX_SECTION_FRAME_SIZE;
    } else {
      regs = RegistersAtAccess(task);
    }
  }
  DivergeAt(task, DivergenceKind::kSync, doing);
}

}  // namespace

void DivergeByDeadlock(FollowerTask& task) {
  DivergeInProgram(task, "waits for a thread that does not come");
}

void DivergeOutOfStep(FollowerTask& task) {
  DivergeInProgram(task, "synchronises with another thread");
}

}  // namespace mvx
