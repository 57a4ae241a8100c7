#include "monitor/task/running_task.h"

#include <utility>

#include "kernel/marshal/text.h"
#include "monitor/patching/patches.h"

namespace mvx {

void RunningTask::Live() {
  for (Phase& phase = position_.phase;;) {
    BetweenSteps();
    switch (phase) {
      case Phase::kProgram:
        phase = RunProgram();
        break;
      case Phase::kCall:
        phase = OnCall(position_.call);
        break;
      case Phase::kFault:
        phase = HandleFault();
        break;
      case Phase::kInterlude:
        phase = Interlude();
        break;
    }
  }
}

Phase RunningTask::RunProgram() {
  if (const Phase next = scope().BeforeResume(position_.signal); next != Phase::kProgram)
    return next;
  mode().LeaveMonitor();
  SyncRing(true);
  LeaveLateJump(*this);
  signals().BeforeRun();
  in_program_ = true;
  const Stop stop = tracee().Resume(std::exchange(position_.signal, 0));
  in_program_ = false;
  signals().AfterRun(stop);
  SyncRing(false);
  if (tracee().was_trapped()) signals().UndoTrap(SIGSYS);
  if (scope().OnStop(stop)) return Phase::kProgram;

  if (stop == Stop::kSyscall || stop == Stop::kForeignSyscall) {
    const Call& call = tracee().call();
    position_.call =
        stop == Stop::kSyscall ? call : Call{static_cast<uint32_t>(call.number) | kForeignCallBit};
    return Phase::kCall;
  }
  if (stop != Stop::kSignal) return OnInterrupt();
  const siginfo_t& info = position_.fault = tracee().SignalInfo();
  if (!IsFault(info)) {
    position_.signal = OnSignal(info);
    return Phase::kProgram;
  }
  // Each variant meets these two kinds of fault on its own, so they are no events.
  return RecoverAgentFault(info) || FollowRedirect(*this, info) ? Phase::kProgram : Phase::kFault;
}

Phase RunningTask::HandleFault() {
  mode().EnterMonitor(false);
  if (const SegmentFault access = OnSegmentFault(position_.fault); access.completed)
    return InterludeIf(access.interlude);
  const std::optional<TrappedInstruction> trapped = FindTrappedInstruction(*this, position_.fault);
  return trapped ? OnInstruction(*trapped) : OnFault(position_.fault);
}

}  // namespace mvx
