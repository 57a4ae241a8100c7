#include "follower/clone/threads.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/status.h"
#include "follower/clone/parts.h"
#include "follower/clone/plans.h"
#include "follower/task/mirror.h"
#include "kernel/extended_registers.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

// Makes a call in the thread whose output is a T at `call`'s second argument.
template <typename T>
T Query(FollowerTask& task, Call call) {
  call.args[1] = task.SpareMemory();
  task.tracee().Run(call);
  return task.tracee().Read<T>(call.args[1]).value_or(T());
}

// The only calls in which a thread can be interrupted are its agent's sleeps, which may end early.
void EndSleep(user_regs_struct& regs) {
  if (static_cast<int64_t>(regs.orig_rax) >= 0 && IsRestart(static_cast<int64_t>(regs.rax)))
    regs.rax = -EINTR;
  regs.orig_rax = ~uint64_t{0};
}

absl::Status RestoreSignalStack(FollowerTask& task, const std::string& saved) {
  if (saved.empty()) return absl::OkStatus();
  std::optional<stack_t> stack = ValueOfBytes<stack_t>(saved);
  if (!stack) return Damaged("stack for signals");
  stack->ss_flags &= ~SS_ONSTACK;
  task.tracee().Write(task.SpareMemory(), *stack);
  if (task.tracee().Run({SYS_sigaltstack, {task.SpareMemory()}}) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot give a thread its stack for signals");
}

}  // namespace

absl::Status SaveThread(FollowerTask& task, snapshot::Thread& saved) {
  saved.set_id(static_cast<uint64_t>(task.id()));
  saved.set_slot_index(task.slot_index());
  // The agent's stack and buffers mean nothing once the thread has left it.
  MVX_ASSIGN_OR_RETURN(
      auto slot,
      task.space().ReadSlot(task.slot_index(),
                            task.AgentOffset() ? offsetof(Slot, ring) : offsetof(Slot, stack)));
  SaveExtents(std::move(slot), *saved.mutable_slot());

  EndSleep(task.regs());
  saved.set_registers(BytesOfValue(task.regs()));
  for (auto& [component, bytes] : SplitRegisters(task.tracee().ExtendedRegisters()))
    (*saved.mutable_extended_registers())[component] = std::move(bytes);
  saved.set_signal_mask(task.signals().mask());
  if (const auto stack = Query<stack_t>(task, {SYS_sigaltstack}); !(stack.ss_flags & SS_DISABLE))
    saved.set_signal_stack(BytesOfValue(stack));

  const Position& position = task.position();
  const ThreadState& state = task.state();
  saved.set_phase(static_cast<uint32_t>(position.phase));
  if (position.phase == Phase::kFault) saved.set_fault(BytesOfValue(position.fault));
  if (position.phase == Phase::kCall) SaveCall(position.call, state, *saved.mutable_call());
  saved.set_own_tid(state.exit_duties.tid);
  saved.set_clear_tid(state.exit_duties.clear_tid);
  saved.set_robust_list(state.exit_duties.robust_list);
  saved.set_guards_step(static_cast<uint32_t>(state.guards.step()));
  saved.set_guards_address(state.guards.address());

  const Task::Memento own = task.Remember();
  saved.set_took_turn(own.took_turn);
  if (own.interrupted) saved.set_interrupted_call(*own.interrupted);
  const ThreadMode::Memento mode = task.mode().Remember();
  saved.set_parallel(mode.parallel);
  saved.mutable_interrupted_sections()->Add(mode.interrupted.begin(), mode.interrupted.end());
  return absl::OkStatus();
}

void SaveProcess(FollowerTask& task, snapshot::Process& saved) {
  saved.set_actions(BytesOfValue(*task.process().actions));
  saved.set_stack_limit(Query<rlimit>(task, {SYS_getrlimit, {RLIMIT_STACK}}).rlim_cur);
}

// A handler is entered from the stop for a signal.
void ReturnToStop(FollowerTask& task, Phase phase) {
  if (phase != Phase::kFault) return;
  task.signals().StopForSignal();
  task.signals().ApplyMask();
}

Task::Memento MementoOf(const snapshot::Thread& saved) {
  return {saved.took_turn(),
          saved.has_interrupted_call() ? std::optional(saved.interrupted_call()) : std::nullopt};
}

absl::Status RestoreProcess(FollowerTask& task, const snapshot::Process& saved) {
  LimitStack(task, saved.stack_limit());
  if (saved.has_sibling()) return absl::OkStatus();
  const std::optional<SignalActions> saved_actions = ValueOfBytes<SignalActions>(saved.actions());
  if (!saved_actions) return Damaged("table of signal actions");
  SignalActions& actions = *task.process().actions = *saved_actions;
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    if (actions[signal].handler != 0) task.signals().InstallAction(signal, actions[signal]);
  }
  return absl::OkStatus();
}

absl::StatusOr<Position> RestoreThread(FollowerTask& task, const snapshot::Thread& saved) {
  const auto regs = ValueOfBytes<user_regs_struct>(saved.registers());
  const auto fault = ValueOfBytes<siginfo_t>(saved.fault());
  const auto guards = static_cast<Guards::Step>(saved.guards_step());
  Position position = {
      .phase = static_cast<Phase>(saved.phase()), .call = {}, .fault = fault.value_or(siginfo_t())};
  if (!regs || position.phase > Phase::kInterlude || guards > Guards::Step::kDone ||
      guards == Guards::Step::kExchanged ||
      (position.phase == Phase::kFault &&
       (!IsSignal(position.fault.si_signo) || !IsFault(position.fault))) ||
      !RestoreExtents(saved.slot(), &task.slot(), offsetof(Slot, ring))) {
    return Damaged("thread");
  }
  MVX_RETURN_IF_ERROR(RestoreSignalStack(task, saved.signal_stack()));
  task.signals().SetMask(saved.signal_mask());
  task.mode().Recall({saved.parallel(),
                      {saved.interrupted_sections().begin(), saved.interrupted_sections().end()}});

  ThreadState& state = task.state();
  state.exit_duties = {saved.own_tid(), saved.clear_tid(), saved.robust_list()};
  state.guards = Guards(guards, saved.guards_address());
  if (position.phase == Phase::kCall) {
    MVX_ASSIGN_OR_RETURN(position.call, RestoreCall(task, saved.call()));
  }

  Tracee& tracee = task.tracee();
  tracee.SetExtendedRegisters(
      MergeRegisters(tracee.ExtendedRegisters(),
                     {saved.extended_registers().begin(), saved.extended_registers().end()}));
  tracee.regs = *regs;
  // Whatever the snapshot says, resuming the thread must not run a call.
  EndSleep(tracee.regs);
  ReturnToStop(task, position.phase);
  return position;
}

}  // namespace mvx
