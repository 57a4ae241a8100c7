// A thread's way into and out of gates, and how it keeps the others still meanwhile.

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/partial/migrator.h"
#include "leader/partial/thread.h"

namespace mvx {

namespace {

PartialThread& PartOf(Task* member) {
  return static_cast<PartialThread&>(static_cast<LeaderTask*>(member)->scope());
}

template <typename Test>
bool HasForeign(const Migrator& migrator, Test test) {
  return std::ranges::any_of(migrator.foreign().Within(),
                             [&](const auto& piece) { return test(piece.value); });
}

void DescribeRegisters(LeaderTask& task, Pointers& pointers, wire::GateEnter& enter) {
  const user_regs_struct& regs = task.regs();
  pointers.Describe(0, GeneralOf(regs), {}, *enter.mutable_registers());
  enter.set_instruction(regs.rip);
  enter.set_flags(regs.eflags);
  enter.set_thread_pointer(regs.fs_base);
  std::string& vectors = *enter.mutable_vector_registers();
  vectors.resize(sizeof(user_fpregs_struct));
  if (ptrace(PTRACE_GETFPREGS, task.tracee().tid(), nullptr, vectors.data()) != 0)
    task.Fail("cannot read the program's registers");
}

}  // namespace

void PartialThread::TakeTurn() {
  if (!HasTurn(task_)) task_.TakeTurn();
  frozen_ = false;
}

// A thread in a call of its agent's comes to the monitor afterwards, so it need not be disturbed.
bool PartialThread::Runs() const {
  return !task_.ended() && task_.in_program() && !job_stopped_ &&
         !task_.slot().unchecked.in_call.load();
}

void PartialThread::Freeze(bool other_processes) {
  const std::vector<Task*>& members = task_.turn().members;
  for (Task* member : members) {
    PartialThread& other = PartOf(member);
    if (&other == this || (other.space_ != space_ && !other_processes) ||
        std::exchange(other.frozen_, true))
      continue;
    freezes_ = true;
    other.task_.UpdateAttention();
    if (other.Runs() || other.job_stopped_) other.task_.tracee().Interrupt();
  }
  if (!freezes_) return;
  Fiber::Until([&] {
    return std::ranges::none_of(
        members, [](Task* member) { return PartOf(member).frozen_ && PartOf(member).Runs(); });
  });
}

void PartialThread::Release() {
  if (!HasTurn(task_)) return;
  for (Task* member :
       std::exchange(freezes_, false) ? task_.turn().members : std::vector<Task*>()) {
    PartOf(member).frozen_ = false;
    PartOf(member).task_.UpdateAttention();
  }
  task_.GiveUpTurn();
}

// Waiting for the turn makes a long gate pause now and then.
void PartialThread::StandStill() {
  if (!frozen_) return;
  TakeTurn();
  Release();
}

std::vector<uint64_t> PartialThread::ArmWanted() {
  std::vector<uint64_t> wanted = frames_.Wanted(space_->sites());
  std::erase_if(wanted, [this](uint64_t address) { return !space_->traps().Arm(task_, address); });
  return wanted;
}

void PartialThread::Enter(const Entry& entry) {
  TakeTurn();
  Pointers& pointers = space_->pointers();
  // A gate may run before the program's first instruction.
  if (!pointers.started()) pointers.NoteStart(task_);
  if (pointers.guard() == 0) pointers.set_guard(ReadPointerGuard(task_.tracee()));
  Migrator& migrator = space_->Replicate();
  inside_ = true;
  paused_ = false;
  Freeze(false);
  migrator.SendMappings(task_);
  Freeze(HasForeign(migrator, [](const Migrator::Foreign& memory) { return !memory.concealed; }));
  migrator.SendPages(task_);
  migrator.Restrict(task_);
  if (std::exchange(reads_counter_, false) &&
      task_.tracee().Run({SYS_prctl, {PR_SET_TSC, PR_TSC_SIGSEGV}}) != 0) {
    task_.Fail("cannot make rdtsc fault");
  }

  wire::Event event;
  wire::GateEnter& enter = *event.mutable_partial()->mutable_enter();
  if (own_tid_ == 0) own_tid_ = OwnTid(task_.tracee().tid());
  enter.set_thread(static_cast<uint64_t>(task_.id()));
  enter.set_own_tid(own_tid_);
  enter.set_context(task_.slot_index());
  DescribeRegisters(task_, pointers, enter);
  if (entry.earlier_context) {
    enter.set_earlier_context(*entry.earlier_context);
  } else {
    // Leave out the return addresses in a gate's own frames, which its input may have overwritten.
    pointers.AddReturns(task_.tracee(), frames_.trusted_limit(), enter);
    rax_at_entry_ = task_.regs().rax;
  }
  enter.set_resumes(entry.resumes);
  if (entry.call) enter.set_call(*entry.call);
  const bool attention = entry.call && (IsRestart(static_cast<int64_t>(task_.regs().rax)) ||
                                        task_.deferred().deliverable());
  enter.set_attention(attention);
  for (const uint64_t trap : ArmWanted()) enter.add_traps(trap);
  enter.set_heap_end(space_->heap_end());
  migrator.AddSignalState(task_, signal_stack_, enter);
  task_.Emit(std::move(event));

  // The agent knows neither how to pause nor what is concealed, and descriptors have changed
  // unseen.
  Slot& slot = task_.slot();
  slot.policy.outside_gates = false;
  slot.policy.uses_hints =
      task_.uses_hints() && task_.turn().members.size() == 1 && migrator.foreign().empty();
  task_.descriptors().ForgetHints();
  task_.UpdateAttention();
  if (attention) task_.Interlude();
}

void PartialThread::Leave(wire::GateLeave leave) {
  leave.set_instruction(task_.regs().rip);
  leave.set_stack_pointer(task_.regs().rsp);
  wire::Event event;
  *event.mutable_partial()->mutable_leave() = std::move(leave);
  task_.Emit(std::move(event));

  // What the trusted part does reaches the outside through a call, so the wait can be put off until
  // then, and gates in a row share one. Only a writable segment is a way out without a call.
  Migrator& migrator = *space_->migrator();
  if (HasForeign(migrator, [](const Migrator::Foreign& memory) {
        return memory.external && (memory.protection & PROT_WRITE);
      })) {
    task_.AwaitFollowers();
  }
  migrator.AfterGate(task_, signal_stack_);
  inside_ = task_.watchdog().must_yield = false;
  space_->ArmGates(task_);
  for (PartialThread* thread : space_->threads()) {
    if (thread->frames_.empty() || thread->frames_.protects()) continue;
    for (const uint64_t address : thread->frames_.Wanted(space_->sites()))
      space_->traps().Arm(task_, address);
  }
  for (Task* member : task_.turn().members) {
    PartOf(member).owes_wait_ = true;
    PartOf(member).task_.UpdateAttention();
  }
}

void PartialThread::Pause(wire::GateLeave::Place place) {
  wire::GateLeave leave;
  leave.set_place(place);
  Leave(std::move(leave));
  paused_ = true;
}

void PartialThread::Resume(std::optional<uint64_t> call) {
  Enter({.earlier_context = task_.slot_index(), .resumes = true, .call = call});
}

}  // namespace mvx
