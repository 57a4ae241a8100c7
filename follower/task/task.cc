#include "follower/task/task.h"

#include <linux/sched.h>

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "agents/abi/local.h"
#include "follower/task/divergence.h"
#include "follower/task/mappings.h"
#include "follower/task/mirror.h"
#include "follower/task/state_search.h"
#include "kernel/proc.h"
#include "kernel/robust_list.h"
#include "monitor/task/endless_loop.h"
#include "monitor/task/spin.h"

namespace mvx {

FollowerTask::FollowerTask(Variant& variant, Owner& owner, const wire::Hello& hello, Stream& stream,
                           ThreadId id, pid_t tid)
    : RunningTask(variant, id, tid), owner_(owner), hello_(hello), stream_(stream) {
  // Only the leader's signals count.
  tracee().set_signal_handler([](const siginfo_t& /*info*/) { return 0; });
}

FollowerTask::~FollowerTask() { End(); }

void FollowerTask::ConfigureSlot(Slot& slot) {
  if (space_state_ == nullptr) space_state_ = std::make_shared<FollowerSpace>();
  space().page().cookies_differ = !space_state_->cookies.empty();
  slot.shm.pointers = hello_.shm().pointers();
  stream_.Attach(&slot);
  owner_.OnTurnGroup(space().turn());
}

void FollowerTask::LeaveSpace() {
  stream_.Attach(nullptr);
  space_state_ = nullptr;
  Task::LeaveSpace();
}

void FollowerTask::BeginFirst() {
  Begin([this] {
    MirrorExec(*this, AwaitStubCall(*this));
    Live();
  });
}

void FollowerTask::BeginChild(FollowerTask& parent, const CloneRequest& request,
                              ChildResources resources, int32_t own_tid) {
  space_state_ = parent.space_state_;
  if (!(request.flags & CLONE_VM))
    space_state_ = std::make_shared<FollowerSpace>(parent.space_state().Fork());
  state_.exit_duties.tid = own_tid;
  if (request.flags & CLONE_CHILD_CLEARTID) state_.exit_duties.clear_tid = request.child_tid;
  if (resources.space->turn() == parent.space().turn()) {
    position_.phase = Phase::kCall;
    state_.step = CallStep::kFirstTurn;
  }
  BeginAsChild(parent, request, std::move(resources), [this, request] {
    if ((request.flags & CLONE_CHILD_SETTID) && !(request.flags & CLONE_VM)) {
      tracee().Write(request.child_tid, state_.exit_duties.tid);
    }
    Live();
  });
}

void FollowerTask::BeginCopy(const Position& position) {
  position_ = position;
  Begin([this] { Live(); });
}

void FollowerTask::BetweenSteps() {
  // The leader's bytes for AT_RANDOM are back in place after a call or two.
  midway_ = state_.guards.exchanged();
  Rest([] {});
}

void FollowerTask::Rest(absl::FunctionRef<void()> wait) {
  resting_ = !midway_;
  wait();
  while (resting_ && owner_.holds_still()) Fiber::Park();
  resting_ = false;
}

void FollowerTask::RestUntilTurn(uint32_t ticket) {
  slot().sync.waits = true;
  Rest([&] { AwaitTicket(turn().page, ticket); });
  AwaitTurn(ticket);
}

void FollowerTask::DoExitDuties() {
  const ExitDuties exit_duties = std::exchange(state_.exit_duties, {.tid = state_.exit_duties.tid});
  AbandonRobustMutexes(tracee().tid(), exit_duties.robust_list, exit_duties.tid);
  const int32_t none = 0;
  if (exit_duties.clear_tid != 0)
    WriteProcessMemory(tracee().tid(), exit_duties.clear_tid, &none, sizeof none);
}

void FollowerTask::Reject(const std::string& what) {
  Fail(absl::StrCat("the leader sent ", what, ".\nInstall the same release of mvx on both hosts."));
}

void FollowerTask::AwaitAnything() {
  if (!stream_.empty()) return;
  Rest([this] {
    while (stream_.empty()) Fiber::Park();
  });
}

const wire::Event& FollowerTask::AwaitEvent() {
  // The thread has come to the end of a computation that the leader's is still in.
  for (AwaitAnything(); stream_.has_meeting(); AwaitAnything()) PassMeeting();
  return stream_.event() != nullptr ? *stream_.event() : wire::Event::default_instance();
}

const wire::Event& FollowerTask::Expect(wire::Event::KindCase kind) {
  const wire::Event& event = AwaitEvent();
  // The leader's variant can forge its agent's records, so this is a divergence and no accident.
  if (event.kind_case() != kind)
    DivergeAt(*this, DivergenceKind::kSync, "waits for the leader's monitor");
  return event;
}

bool FollowerTask::FollowTurn() {
  const wire::Event& event = AwaitEvent();
  if (event.has_yield()) {
    mode().ReleaseClocks();
    GiveUpTurn();
  } else if (event.has_turn()) {
    RestUntilTurn(event.turn());
  } else {
    return false;
  }
  stream_.Pop();
  return true;
}

void FollowerTask::SyncRing(bool resuming) {
  // The leader brings each thread to the monitors before it runs code that needs other faults.
  if (resuming && !AgentOffset()) FollowFaults();
  if (resuming)
    stream_.set_paused(state_.guards.exchanged() || !(hello_.uses_agent() || hello_.parallel()));
  stream_.Sync();
  if (resuming && stream_.has_meeting() && !AgentOffset()) tracee().Interrupt();
  // The program learns of no affinity but the leader's, so any thread may be escorted.
  tracee().SetEscort(!hello_.parallel() && (!resuming || stream_.stops_soon()) ? &variant().escort()
                                                                               : nullptr);
  if (stream_.has_false_claim() && !stream_.empty())
    DivergeAt(*this, DivergenceKind::kSync, "passes over an event without comparing it");
}

// Takes one event of the interlude.
Phase FollowerTask::Interlude() {
  if (scope_->LeavesAt(wire::GateLeave::INTERLUDE)) return Phase::kProgram;
  if (FollowTurn()) return Phase::kInterlude;
  const wire::Event& event = AwaitEvent();
  const bool ends = !event.has_patch() && !event.has_signal();
  if (event.has_patch()) {
    MirrorPatch(*this, event.patch());
  } else if (event.has_signal()) {
    siginfo_t info = {};
    if (event.signal().info().size() != sizeof info) Reject("a damaged signal");
    memcpy(&info, event.signal().info().data(), sizeof info);
    if (info.si_code == SI_TIMER || info.si_code == SI_QUEUE || info.si_code == SI_MESGQ) {
      info.si_ptr = reinterpret_cast<void*>(
          variant().layout().FromLeader(LeaderAddress(reinterpret_cast<uint64_t>(info.si_ptr))));
    }
    if (info.si_signo == SIGSYS && info.si_code == kSeccompCode) {
      info.si_call_addr = reinterpret_cast<void*>(variant().layout().FromLeader(
          LeaderAddress(reinterpret_cast<uint64_t>(info.si_call_addr))));
    }
    signals().StopForSignal();
    EnterHandler(info, event.signal().mask(), LeaderAddress(event.signal().frame()));
  } else {
    Expect(wire::Event::kProceed);
    SettleInterruption(nullptr);
  }
  stream_.Pop();
  return InterludeIf(!ends);
}

void FollowerTask::EnterHandler(const siginfo_t& info, uint64_t mask, LeaderAddress frame) {
  if (!IsSignal(info.si_signo) || process().actions->Of(info.si_signo) != Disposition::kHandle ||
      !signals().EnterHandler(info, mask) ||
      !signals().MoveFrame(variant().layout().FromLeader(frame))) {
    DivergeAt(*this, DivergenceKind::kSignal, "cannot enter the handler on the same stack");
  }
  mode().EnterHandler(info.si_signo, regs().rsp);
}

SegmentFault FollowerTask::OnSegmentFault(siginfo_t& fault) {
  return space_state().has_segments() ? owner_.shared_memory().OnFault(*this, fault)
                                      : SegmentFault();
}

bool FollowerTask::TakeCounter(TrappedInstruction trapped) {
  const std::string_view record = stream_.record();
  if (!IsCounterRecord(record.data(), record.size())) return false;
  const auto reading = Load<CounterRecord>(record.data());
  if (reading.trap != OnWire(variant().layout().ToLeader(regs().rip))) return false;
  CompleteInstruction(*this, trapped,
                      std::array<uint32_t, 4>{static_cast<uint32_t>(reading.time), 0,
                                              static_cast<uint32_t>(reading.processor),
                                              static_cast<uint32_t>(reading.time >> 32)});
  stream_.Pop();
  return true;
}

Phase FollowerTask::OnInstruction(TrappedInstruction trapped) {
  const wire::Instruction& leaders = AwaitEvent().instruction();
  if (ReadsCounter(trapped) && stream_.event() == nullptr && TakeCounter(trapped))
    return Phase::kProgram;
  const bool is_cpuid = trapped == TrappedInstruction::kCpuid;
  if (LeaderAddress(leaders.address()) != variant().layout().ToLeader(regs().rip) ||
      leaders.leaf() != (is_cpuid ? static_cast<uint32_t>(regs().rax) : 0) ||
      leaders.results_size() != 4) {
    if (trapped == TrappedInstruction::kCheckpoint) DivergeOutOfStep(*this);
    DivergeAt(*this, DivergenceKind::kCall, NameOf(trapped));
  }
  CompleteInstruction(*this, trapped, std::span<const uint32_t, 4>(leaders.results().data(), 4));
  const Phase next = InterludeIf(leaders.attention());
  stream_.Pop();
  return next;
}

Phase FollowerTask::OnFault(const siginfo_t& fault) {
  // A loop that only a fault can end has come further here than on the leader.
  if (AwaitEvent().spin().is_endless()) {
    signals().UndoTrap(fault.si_signo);
    if (JoinEndlessLoop(*this, stream_.event()->spin())) {
      stream_.Pop();
      return Phase::kInterlude;
    }
  }
  const wire::Fault& leaders = AwaitEvent().fault();
  const Layout& layout = variant().layout();
  if (leaders.signal() != fault.si_signo ||
      LeaderAddress(leaders.instruction()) != layout.ToLeader(regs().rip) ||
      LeaderAddress(leaders.address()) !=
          layout.ToLeader(reinterpret_cast<uint64_t>(fault.si_addr))) {
    DivergeAtFault(*this, fault);
  }
  const bool is_fatal = leaders.frame() == 0 && !leaders.has_mapping();
  if (leaders.has_mapping()) {
    signals().UndoTrap(fault.si_signo);
    MirrorMapping(*this, leaders.mapping());
  } else if (!is_fatal) {
    EnterHandler(leaders.becomes_segv() ? NoRoomForFrame() : fault, signals().mask(),
                 LeaderAddress(leaders.frame()));
  }
  stream_.Pop();
  if (is_fatal) Fiber::Abandon();
  return Phase::kProgram;
}

void FollowerTask::Watch(Clock::time_point now) {
  mode().Watch(now);
  const auto cpu_time = [this] { return ThreadCpuTime(tracee().tid()); };
  if (stall_watch_.Look(stream_, in_program_, now, cpu_time) ||
      (in_program_ && stream_.has_false_claim() && !stream_.empty())) {
    tracee().Interrupt();
  }
}

Phase FollowerTask::OnInterrupt() {
  if (stream_.empty()) return Phase::kProgram;
  mode().OnInterrupt();
  if (stall_watch_.TakeOverdue(stream_)) DivergeByTimeout(*this);
  if (AgentOffset()) return Phase::kProgram;
  if (stream_.has_meeting()) return Meet();
  if (!AwaitEvent().has_spin()) return Phase::kProgram;
  // The search counts as running: one that keeps failing has to end as a timeout.
  in_program_ = true;
  const wire::Spin& spin = stream_.event()->spin();
  const bool joined = spin.is_endless() ? JoinEndlessLoop(*this, spin) : JoinSpin(*this, spin);
  in_program_ = false;
  if (joined) stream_.Pop();
  return InterludeIf(joined);
}

Phase FollowerTask::Meet() {
  for (; stream_.has_meeting() && !AgentOffset(); AwaitAnything()) {
    const wire::Meeting& meeting = stream_.event()->meeting();
    // An offer has its patience there. A follower that was not asked may have all the way to go.
    const absl::Duration given = absl::Milliseconds(stream_.cpu_ms());
    const absl::Duration patience =
        meeting.step() == wire::Meeting::TAKE ? 30 * given + absl::Seconds(5) : given;
    in_program_ = true;
    const Arrival arrival = meeting.step() != wire::Meeting::HOLD
                                ? RunToState(*this, meeting, patience)
                                : Arrival::kMissed;
    const bool arrived = arrival == Arrival::kArrived;
    in_program_ = false;
    // A joiner's copy of the thread would run past the place.
    midway_ = arrived || state_.guards.exchanged();
    if (!arrived) {
      PassMeeting(arrival == Arrival::kResidue);
      continue;
    }
    const bool is_taken = meeting.step() == wire::Meeting::TAKE;
    stream_.Pop();
    if (is_taken) return Phase::kInterlude;
  }
  return Phase::kProgram;
}

void FollowerTask::PassMeeting(bool for_residue) {
  const wire::Meeting::Step step = stream_.event()->meeting().step();
  // The leader has not asked this follower, which was joining or behind a quorum.
  if (step == wire::Meeting::TAKE)
    Fail("its variant did not come to the place where the leader has pre-empted a thread");
  if (step == wire::Meeting::OFFER) owner_.OnMissedMeeting(stream_.batch(), for_residue);
  stream_.Pop();
}

}  // namespace mvx
