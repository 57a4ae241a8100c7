#include "leader/partial/thread.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/abi/turn.h"
#include "agents/rewrite/detour.h"
#include "kernel/marshal/outcome.h"
#include "leader/partial/migrator.h"
#include "monitor/explain/symbols.h"
#include "monitor/patching/instructions.h"

namespace mvx {

namespace {

std::string StackBytes(const stack_t& stack) {
  return {reinterpret_cast<const char*>(&stack), sizeof stack};
}

std::string NoSignalStack() {
  stack_t none;
  memset(&none, 0, sizeof none);
  none.ss_flags = SS_DISABLE;
  return StackBytes(none);
}

}  // namespace

PartialThread::PartialThread(const PartialParts& parts, LeaderTask& task)
    : parts_(parts), task_(task), signal_stack_(NoSignalStack()) {
  task.tracee().set_stop_guard([this] { return job_stopped_ = true; });
}

PartialThread::~PartialThread() { Join(nullptr); }

void PartialThread::Join(std::shared_ptr<PartialSpace> space) {
  if (space_ != nullptr) {
    std::erase(space_->threads(), this);
    // The thread was killed in a gate, and nobody knows how far the replica got.
    if (inside_) space_->DropReplica();
  }
  space_ = std::move(space);
  if (space_ != nullptr) space_->threads().push_back(this);
}

std::optional<ThreadId> PartialThread::stand_in() const {
  return inside_ ? space_->migrator()->stream() : ThreadId::kRun;
}

void PartialThread::OnBirth(const LeaderScope& parents_scope, const CloneRequest& request) {
  const auto& parent = static_cast<const PartialThread&>(parents_scope);
  const bool same_memory = request.flags & CLONE_VM;
  Join(same_memory ? parent.space_ : parent.space_->Fork());
  if (!same_memory || (request.flags & CLONE_VFORK)) signal_stack_ = parent.signal_stack_;
  owes_wait_ = parent.owes_wait_;
  reads_counter_ = parent.reads_counter_;
  if (request.stack_top == 0) {
    frames_ = parent.frames_;
  } else if (parent.frames_.protects()) {
    frames_ = GateFrames::ForLife();
  }
  if (!frames_.protects()) return;
  birth_ = Entry{.earlier_context =
                     same_memory ? std::optional(parent.task_.slot_index()) : std::nullopt};
}

void PartialThread::OnNewProgram(const wire::Exec& exec) {
  const bool first = space_ == nullptr;
  frames_ = {};
  paused_ = freezes_ = frozen_ = false;
  counted_calls_ = own_tid_ = 0;
  signal_stack_ = NoSignalStack();
  Join(std::make_shared<PartialSpace>(parts_, task_, exec));
  if (first) space_->Replicate(ThreadId::kFirst);
}

void PartialThread::BeforeDrain() {
  const uint64_t calls = task_.slot().unchecked.calls.load(std::memory_order_relaxed);
  parts_.ledger.CountAgentCalls(calls - std::exchange(counted_calls_, calls));
}

bool PartialThread::WatchUnchecked() {
  // The agent was too far into a call to see that a signal is due.
  const bool overdue = task_.deferred().deliverable() && task_.in_program();
  if (overdue && !job_stopped_) task_.tracee().Interrupt();
  return overdue || OthersWait(*task_.turn().page);
}

Phase PartialThread::BeforeResume(int signal) {
  if (const std::optional<Entry> birth = std::exchange(birth_, std::nullopt)) Enter(*birth);
  if (inside_) return Phase::kProgram;
  task_.slot().policy.outside_gates = true;
  Release();
  // No follower has to find the place, so a signal need not wait for a call.
  if (signal == 0 && !fault_pending_ && task_.deferred().deliverable() && !task_.AgentOffset() &&
      task_.slot().handoff.stage == Handoff::kUntouched) {
    StandStill();
    task_.DeliverSignals();
  }
  StandStill();
  task_.UpdateAttention();
  return Phase::kProgram;
}

bool PartialThread::OnStop(Stop stop) {
  job_stopped_ = fault_pending_ = false;
  if (stop == Stop::kInterrupt) {
    task_.tracee().PeekSignals([this](const siginfo_t& info) { fault_pending_ |= IsFault(info); });
    if (fault_pending_) return true;
  }
  // A restarted call's timeout counts from the last event, and outside there are none.
  const uint64_t calls = task_.slot().unchecked.calls.load(std::memory_order_relaxed);
  if (!inside_ && (std::exchange(calls_at_last_stop_, calls) != calls || stop == Stop::kSyscall)) {
    task_.watchdog().NoteEvent();
  }
  if (stop == Stop::kSignal) {
    const siginfo_t info = task_.tracee().SignalInfo();
    const std::optional<uint64_t> trap = space_->traps().Identify(task_, info);
    if (trap) OnTrap(*trap);
    return trap || (inside_ ? OnFaultInside(info) : OnFaultOutside(info));
  }
  if (stop == Stop::kInterrupt && !inside_) {
    task_.interruptions().SteerAgent(task_.deferred().deliverable());
    return true;
  }
  const bool handed_off =
      task_.settings().uses_agent() && task_.slot().handoff.stage == Handoff::kReturned;
  call_ = stop == Stop::kSyscall ? task_.tracee().call() : Call();
  if (stop != Stop::kSyscall || handed_off || task_.AgentOffset()) return false;
  if (inside_) return OnCallInside(call_);
  OnCallOutside(call_);
  return true;
}

void PartialThread::Observe(const wire::Event& event) {
  if (event.has_exec()) OnNewProgram(event.exec());
  if (event.has_patch()) space_->OnPatch(event.patch(), inside_);
  if (event.has_result()) OnResult(event.result());
}

void PartialThread::OnResult(const wire::Result& result) {
  const int64_t value = Load<ResultHeader>(result.record().data()).value;
  if (FirstRowOf(call_.number).effect == Effect::kSetsSignalStack && call_.args[0] != 0 &&
      value == 0) {
    signal_stack_ = StackBytes(task_.tracee().Read<stack_t>(call_.args[0]).value_or(stack_t()));
  }
  if (const MemoryCall memory(call_); memory.changes_mappings())
    space_->OnMemoryCall(task_, memory, value, result.mapping(), inside_);
}

bool PartialThread::OnInterlude() {
  const bool yields = std::exchange(task_.watchdog().must_yield, false);
  // Signals wait until the thread is inside again.
  if (paused_) return true;
  if (!yields || !inside_ || !OthersWait(*task_.turn().page)) return false;
  task_.DeliverSignals();
  task_.SettleInterruption(nullptr);
  Pause(wire::GateLeave::INTERLUDE);
  Release();
  Resume();
  return true;
}

bool PartialThread::PrepareToPatch(uint64_t site) {
  // A patch would copy the trap, or lead past it.
  const Range context = {site - kPatchContext, site + kSyscallInstructionSize};
  const auto next_site = space_->sites().lower_bound(context.start);
  TakeTurn();
  if (space_->traps().Touches(context) ||
      (next_site != space_->sites().end() && next_site->first < context.end))
    return false;
  Freeze(false);
  return true;
}

void PartialThread::OnTrap(uint64_t address) {
  TakeTurn();
  space_->OnTrap(task_, address);
  const GateFrames::Sites& sites = space_->sites();
  if (!frames_.Wants(sites, address)) return PassTrap(address);

  user_regs_struct& regs = task_.regs();
  const GateFrames::Step step = frames_.Advance(sites, task_.tracee());
  if (step.skips && sites.at(address) == Site::kDeclareMark && !inside_) {
    const std::optional<Range> target = space_->pointers().Declare(regs.rdi);
    if (target && space_->migrator() != nullptr) space_->migrator()->OnDeclared(*target);
  }
  const bool switches = inside_ != frames_.protects();
  if (switches && inside_) {
    wire::GateLeave leave;
    if (step.returned) leave.set_result(regs.rax);
    leave.set_returns_function(step.returned && regs.rax != rax_at_entry_ &&
                               space_->pointers().IsFunction(regs.rax));
    Leave(std::move(leave));
  } else if (inside_) {
    wire::Event event;
    wire::GatePass& pass = *event.mutable_partial()->mutable_pass();
    pass.set_instruction(address);
    pass.set_stack_pointer(regs.rsp);
    pass.set_skips(step.skips);
    for (const uint64_t trap : ArmWanted()) pass.add_traps(trap);
    task_.Emit(std::move(event));
    parts_.lockstep.AwaitRoom();
  } else if (!switches) {
    ArmWanted();
  }
  if (step.skips) regs.rip += kGateMarkSize;
  if (switches && frames_.protects()) {
    if (!step.continues) parts_.ledger.CountGateEntry();
    Enter({.earlier_context = step.continues ? std::optional(task_.slot_index()) : std::nullopt});
  }
  if (!step.skips && !(switches && frames_.Wants(sites, address))) PassTrap(address);
}

// A trap that nobody needs now is lifted until somebody does, so that it costs one stop.
void PartialThread::PassTrap(uint64_t address) {
  const auto wants = [&](const PartialThread* thread) {
    return thread->frames_.Wants(space_->sites(), address);
  };
  if (!(inside_ ? wants(this) : std::ranges::any_of(space_->threads(), wants)))
    return space_->traps().Lift(task_, address);
  if (!inside_) Freeze(false);
  space_->traps().StepOver(task_);
}

bool PartialThread::OnFaultOutside(const siginfo_t& info) {
  const std::optional<TrappedInstruction> trapped = FindTrappedInstruction(task_, info);
  if (trapped != TrappedInstruction::kRdtsc && trapped != TrappedInstruction::kRdtscp) return false;
  reads_counter_ = task_.tracee().Run({SYS_prctl, {PR_SET_TSC, PR_TSC_ENABLE}}) == 0;
  if (reads_counter_) task_.signals().UndoTrap(SIGSEGV);
  return reads_counter_;
}

bool PartialThread::OnFaultInside(const siginfo_t& info) {
  if (info.si_signo != SIGSEGV || info.si_code != SEGV_ACCERR || task_.AgentOffset()) return false;
  const auto address = reinterpret_cast<uint64_t>(info.si_addr);
  const auto* found = space_->migrator()->foreign().Find(address);
  if (found == nullptr || found->value.in_gates() == found->value.protection) return false;
  if (!found->value.concealed) {
    // If the followers do not get here too, it is a divergence and no mistake of the program's.
    Pause(wire::GateLeave::FAULT);
    task_.AwaitFollowers();
    task_.Fail(absl::StrCat(
        "a gate writes to a shared mapping, at ", Symbols(task_).Describe(task_.regs().rip),
        ". Other processes would see that before followers have checked it.\nLeave the write to a "
        "trusted callee (--partial-trust), or run without --partial."));
  }
  task_.signals().UndoTrap(SIGSEGV);
  Pause(wire::GateLeave::FAULT);
  space_->migrator()->Reveal(Span(address, 1));
  Resume();
  return true;
}

}  // namespace mvx
