#include "leader/task/task.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/abi/turn.h"
#include "kernel/fd_injector.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/text.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/outputs/sends.h"
#include "leader/parallel/run.h"
#include "leader/partial/thread.h"
#include "leader/patching/syscall_sites.h"
#include "leader/shm/memory.h"
#include "leader/task/calls.h"
#include "leader/task/exec.h"
#include "monitor/patching/instructions.h"
#include "monitor/patching/late_patches.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

// Without an agent a new address space needs none of the monitor's state, and so loses the means to
// forge a turn.
void HideSharedState(LeaderTask& task) {
  if (task.leader().uses_rings()) return;
  const Zone& zone = task.monitor().zone();
  task.Check(MapFixed(task.tracee(), {zone.run_page(), zone.slot(1)}, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
}

}  // namespace

LeaderTask::LeaderTask(Leader& leader, ThreadId id, pid_t tid)
    : Task(leader, id, tid), leader_(leader), deferred_(*this) {
  tracee().set_signal_handler([this](const siginfo_t& info) { return deferred_.Receive(info); });
  // Stopped with the turn, it would stop the other processes too, and the one that continues it.
  // They cannot tell that it runs on to its next call, since they run only after that.
  tracee().set_stop_guard([this] {
    if (!OthersRelyOn(*this) || !SharesWithOtherProcess()) return true;
    must_yield_ = true;
    UpdateAttention();
    return false;
  });
  if (leader.partial() != nullptr) partial_ = std::make_unique<PartialThread>(*this);
}

LeaderTask::~LeaderTask() { End(); }

void LeaderTask::ConfigureSlot(Slot& slot) {
  const RunOptions& options = leader_.options();
  slot.setup.leads = true;
  slot.policy.secret = leader_.secret();
  slot.policy.level = options.policy;
  slot.policy.holds_outputs = options.outputs == Outputs::kHeld;
  slot.policy.uses_hints = uses_hints_;
  slot.shm.holds_writes = HoldsSegmentWrites(options);
  slot.shm.pointers = options.shm_pointers;
  slot.policy.ring_limit =
      static_cast<uint32_t>(std::min<uint64_t>(Ring::kCapacity, options.link.max_lag));
  ConfigureOrdering(*this, slot.sync);
  drained_ = freed_ = 0;
  if (notes_ == nullptr) notes_ = std::make_shared<LeaderSpace>();
}

void LeaderTask::StopUsingHints() { uses_hints_ = slot().policy.uses_hints = false; }

void LeaderTask::LeaveSpace() {
  if (!has_space()) return;
  Drain();
  leader_.orphaned_clocks().Collect(*this);
  notes_ = nullptr;
  const std::shared_ptr<TurnGroup> group = space().turn();
  Task::LeaveSpace();
  leader_.OnDeparture(group);
}

// The kernel is about to mark the thread's robust mutexes as abandoned. Other processes must see
// that at the same point in every variant, so it waits until its process has the turn.
void LeaderTask::OnDying() {
  call_ = nullptr;
  activity_ = Activity::kMonitor;
  if (!SharesWithOtherProcess()) return Task::OnDying();
  Begin([this] {
    if (slot().turn.claim == TurnClaim::kClaiming) leader_.OnDeparture(space().turn());
    if (slot().turn.claim >= TurnClaim::kNone) TakeTicket(*turn().page, slot());
    Fiber::Until([this] {
      return std::ranges::any_of(process().threads, [](const Task* thread) {
        return static_cast<const LeaderTask*>(thread)->HasTurn();
      });
    });
    Task::OnDying();
  });
}

void LeaderTask::BeginFirst() {
  Begin([this] {
    for (Stop stop = tracee().Await(); stop != Stop::kSyscall;) {
      stop = tracee().Resume(stop == Stop::kSignal ? tracee().HandleSignal() : 0);
    }
    if (tracee().Start(tracee().call()) != Stop::kExec) {
      leader_.OnLaunchFailure(static_cast<int>(-tracee().Result()));
      Fiber::Abandon();
    }
    signals().SetMask(CallerSignals().mask);
    OnNewProgram();
    Live();
  });
}

void LeaderTask::BeginChild(LeaderTask& parent, const CloneRequest& request,
                            ChildResources resources, std::function<void()> on_birth) {
  if (request.flags & CLONE_VM) {
    notes_ = parent.notes_;
    uses_hints_ = parent.uses_hints_ && (request.flags & CLONE_FILES);
  } else {
    notes_ = std::make_shared<LeaderSpace>();
    NoteFork(parent, tracee().tid());
    notes_->inherited = parent.notes_->inherited;
  }
  may_read_counter_ = parent.may_read_counter_;
  if (partial_ != nullptr) partial_->BeginChild(*parent.partial_, request);
  const bool takes_turns = resources.space->turn() == parent.space().turn();
  BeginAsChild(
      parent, request, std::move(resources),
      [this, takes_turns, forked = !(request.flags & CLONE_VM), on_birth = std::move(on_birth)] {
        on_birth();
        if (forked) HideSharedState(*this);
        if (takes_turns) {
          wire::Event event;
          event.set_turn(TakeTurn());
          Emit(std::move(event));
        }
        FollowClocks();
        Live();
      });
}

void LeaderTask::OnNewProgram() {
  call_ = nullptr;
  uses_hints_ = true;
  tracee().Continue();
  tracee().AdoptRegisters();
  wire::Event event;
  *event.mutable_exec() = PrepareNewProgram(*this);
  NoteExec(*this);
  HideSharedState(*this);
  FollowClocks();
  // Pointers mean the same to all that descend from one program, so these share their shadows.
  notes_->inherited.shares_memory = leader_.options().shm_pointers;
  Emit(std::move(event));
  deferred_.Update();
}

void LeaderTask::Live() {
  for (int signal = 0;;) {
    Depart(*this);
    if (partial_ != nullptr) partial_->BeforeResume(signal == 0);
    LeaveLateJump(*this);
    activity_ = Activity::kProgram;
    const Stop stop = tracee().Resume(std::exchange(signal, 0));
    activity_ = Activity::kMonitor;
    Drain();
    if (partial_ != nullptr && partial_->OnStop(stop)) continue;
    if (stop == Stop::kSyscall) {
      OnCall(tracee().call());
    } else if (stop == Stop::kForeignSyscall) {
      OnCall({static_cast<uint32_t>(tracee().call().number) | kForeignCallBit});
    } else if (stop == Stop::kSignal) {
      signal = OnSignal();
    } else {
      OnInterrupt();
    }
  }
}

void LeaderTask::OnCall(Call call) {
  if (monitor().zone().kernel_vdso().Contains(regs().rip)) {
    // The kernel's clock needs a call on this host, which the agent then makes itself.
    notes().inherited.clocks.GiveUp(*this);
    return Return(call, -ENOSYS);
  }
  if (AgentOffset()) {
    Fail(absl::StrCat("the program made the call ", CallName(call.number),
                      " from inside the agent, where mvx allows no such thing"));
  }
  if (std::exchange(slot().handoff.stage, Handoff::kUntouched) == Handoff::kReturned &&
      leader_.uses_agent()) {
    Arrive(*this, false);
    Return(call, slot().handoff.result);
    return Interlude();
  }
  leader_.AwaitRoom();
  Arrive(*this, true);
  leader_.ledger().CountMonitorCall();
  LeaderSegmentMemory segments(*this);
  RemoteCall remote(tracee(), FindRow(call), call, &segments);
  if (remote.summary().overflowed) Fail("out of memory for the arguments of a call");
  if (!tracee().owes_stop() || remote.row() == nullptr) return HandleCall(*this, remote);
  // The call has to wait until the process is continued.
  Enter(remote, RecordHeader::kAttention);
  wire::Result result;
  result.set_record(remote.Result(0, kRestartAlways, 0));
  must_yield_ = true;
  Complete(remote, std::move(result));
}

ThreadId LeaderTask::stream() const { return partial_ != nullptr ? partial_->stream() : id(); }

void LeaderTask::Emit(wire::Event event) {
  if (partial_ != nullptr && !partial_->Observe(event)) return;
  leader_.link().Add(stream(), std::move(event), NoteProgress());
}

void LeaderTask::EmitRecord(std::string record) {
  leader_.link().AddRecords(id(), std::move(record), 1, NoteProgress());
}

void LeaderTask::Enter(const RemoteCall& call, uint8_t flags) {
  call_ = &call;
  entry_ = call.Entry(leader_.layout(), flags | RecordHeader::kStrongDigest);
  wire::Event event;
  event.set_entry(entry_);
  Emit(std::move(event));
  if (ordering().active()) ordering().wall().BeginCall(flags & RecordHeader::kYields);
}

const RemoteCall* LeaderTask::CallWithEntry(std::string_view entry) const {
  return !ended() && entry == entry_ ? call_ : nullptr;
}

void LeaderTask::AwaitFollowers() {
  leader_.DrainRings();
  const uint64_t batch = leader_.link().Demand();
  const Clock::time_point began = Clock::now();
  Fiber::Until([&] { return leader_.released() >= batch; });
  leader_.ledger().NoteLockstepWait(began);
}

uint32_t LeaderTask::TakeTurn() {
  const uint32_t ticket = TakeTicket(*turn().page, slot());
  AwaitTurn(ticket);
  return ticket;
}

void LeaderTask::Complete(const RemoteCall& call, wire::Result result) {
  call_ = nullptr;
  std::string& record = *result.mutable_record();
  auto header = Load<ResultHeader>(record.data());
  const Syscall* row = call.row();
  const bool returned_from_handler = row != nullptr && row->handling == Handling::kSignalReturn;
  // After a handler the registers are those of the place that it interrupted.
  if (!returned_from_handler || header.value != 0) Return(call.call(), header.value);
  if (row != nullptr && leader_.uses_agent() && uses_hints_ &&
      SuitsAgent(*row, leader_.options().policy)) {
    if (auto patch = PatchIfHot(*this, regs().rip - kSyscallInstructionSize))
      Announce(*std::move(patch));
  }
  notes().inherited.clocks.Settle(*this);
  FollowClocks();
  // A timer that is quicker than its handler is here must not keep the program from running.
  deferred_.Collect(!returned_from_handler);
  must_yield_ |= OthersWait(*turn().page) && ++slot().turn.calls >= kCallsPerTurn;
  const bool attention =
      IsRestart(header.value) || deferred_.deliverable() || !patches_.empty() || must_yield_;
  if (attention) header.record.flags |= RecordHeader::kAttention;
  Store(record.data(), header);
  wire::Event event;
  *event.mutable_result() = std::move(result);
  Emit(std::move(event));
  if (attention) Interlude();
}

void LeaderTask::Interlude() {
  wire::Event event;
  for (wire::Patch& patch : std::exchange(patches_, {})) {
    *event.mutable_patch() = std::move(patch);
    Emit(event);
  }
  if (partial_ != nullptr && partial_->OnInterlude()) return;
  if (std::exchange(must_yield_, false) && (OthersWait(*turn().page) || tracee().owes_stop())) {
    event.set_yield(true);
    Emit(event);
    ordering().Release();
    if (tracee().owes_stop()) {
      GiveUpTurn();
      tracee().PayStop();
      event.set_turn(TakeTurn());
    } else {
      // It queues first, so that the next thread knows from its first call that this one waits.
      event.set_turn(TakeTicket(*turn().page, slot()));
      PassTurn(*turn().page, leader_.bell().page());
      AwaitTurn(event.turn());
    }
    Emit(event);
  }
  FollowClocks();
  deferred_.Deliver();
  SettleInterruption(nullptr);
  event.set_proceed(true);
  Emit(event);
  UpdateAttention();
}

void LeaderTask::UpdateAttention() {
  if (partial_ != nullptr && has_space() && partial_->wants_attention()) {
    slot().attention = 1;
    return;
  }
  if (!has_space()) return;
  const FastClocks& clocks = notes().inherited.clocks;
  slot().attention = deferred_.deliverable() || must_yield_ || clocks.due() ||
                     may_read_counter_ != (clocks.function() != 0);
}

void LeaderTask::FollowClocks() {
  const uint64_t function = slot().policy.kernel_clock = notes().inherited.clocks.function();
  if (may_read_counter_ == (function != 0)) return;
  const uint64_t mode = function != 0 ? PR_TSC_ENABLE : PR_TSC_SIGSEGV;
  if (tracee().Run({SYS_prctl, {PR_SET_TSC, mode}}) != 0) Fail("cannot set whether rdtsc faults");
  may_read_counter_ = function != 0;
  UpdateAttention();
}

uint64_t LeaderTask::EnterHandler(const siginfo_t& info, uint64_t mask) {
  if (!signals().EnterHandler(info, mask) ||
      !signals().MoveFrame(regs().rsp - leader_.frame_padding())) {
    siginfo_t no_room = {};
    no_room.si_signo = SIGSEGV;
    no_room.si_code = SI_KERNEL;
    signals().Die(no_room);
  }
  ordering().EnterHandler(info.si_signo, regs().rsp);
  return regs().rsp;
}

int LeaderTask::OnSignal() {
  const siginfo_t info = tracee().SignalInfo();
  if (IsFault(info)) {
    OnFault(info);
    return 0;
  }
  const bool interrupted =
      static_cast<int64_t>(regs().orig_rax) >= 0 && IsInterrupted(static_cast<int64_t>(regs().rax));
  deferred_.set_interrupted_call(interrupted ? std::optional(regs().orig_rax) : std::nullopt);
  const int passed = deferred_.Receive(info);
  deferred_.set_interrupted_call(std::nullopt);
  SteerAgent(deferred_.deliverable());
  if (process().actions->Of(info.si_signo) == Disposition::kIgnore) FinishAgentTransfer();
  return passed;
}

void LeaderTask::OnFault(siginfo_t info) {
  if (RecoverAgentFault(info) || FollowRedirect(*this, info)) return;
  Arrive(*this, false);
  if (OnSegmentFault(info)) return;
  wire::Event event;
  if (const std::optional<TrappedInstruction> trapped = FindTrappedInstruction(*this, info)) {
    wire::Instruction& instruction = *event.mutable_instruction();
    instruction.set_address(regs().rip);
    std::array<uint32_t, 4> results = {};
    if (trapped == TrappedInstruction::kCpuid) {
      instruction.set_leaf(static_cast<uint32_t>(regs().rax));
      results = leader_.cpu().Cpuid(instruction.leaf(), static_cast<uint32_t>(regs().rcx));
    } else if (trapped == TrappedInstruction::kCheckpoint) {
      UpdateAttention();
    } else {
      const uint64_t time =
          trapped == TrappedInstruction::kRdtsc ? __rdtsc() : __rdtscp(&results[2]);
      results[0] = static_cast<uint32_t>(time);
      results[3] = static_cast<uint32_t>(time >> 32);
    }
    instruction.mutable_results()->Add(results.begin(), results.end());
    CompleteInstruction(*this, *trapped, results);
    // A loop that reads the time never repeats its state, so this is the place to get in.
    instruction.set_attention(deferred_.deliverable() || must_yield_);
    const bool attention = instruction.attention();
    leader_.AwaitRoom();
    Emit(std::move(event));
    if (attention) Interlude();
    return;
  }
  if (AgentOffset()) Fail("the program has damaged the agent's state");

  wire::Fault& fault = *event.mutable_fault();
  fault.set_signal(info.si_signo);
  fault.set_instruction(regs().rip);
  fault.set_address(reinterpret_cast<uint64_t>(info.si_addr));
  const bool handled = process().actions->Of(info.si_signo) == Disposition::kHandle &&
                       !(signals().mask() & SignalBit(info.si_signo));
  if (handled) fault.set_frame(EnterHandler(info, signals().mask()));
  Emit(std::move(event));
  if (!handled) {
    AwaitFollowers();
    signals().Die(info);
  }
  deferred_.Update();
  leader_.AwaitRoom();
}

void LeaderTask::WithInjectedFile(int fd, const std::function<void(uint64_t)>& use) {
  FdInjector injector =
      Check(FdInjector::Open(tracee(), process().pid, monitor().zone().injection_page()));
  use(Check(injector.Inject(tracee(), {fd})).front());
  injector.Close(tracee());
}

}  // namespace mvx
