// What a leading thread publishes when it stops in the monitor.

#include <sys/syscall.h>
#include <x86intrin.h>

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/abi/turn.h"
#include "kernel/marshal/text.h"
#include "kernel/syscalls/results.h"
#include "leader/patching/counter_sites.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

// A thread is escorted from its exec on. That ends before any call by which the program could tell,
// or pass the affinity on.
void ReviewEscort(Task& task, const Call& call, bool is_loading) {
  const Handling handling = FirstRowOf(call.number).handling;
  if (handling == Handling::kClone || (handling == Handling::kLeader && !is_loading))
    task.tracee().SetEscort(nullptr);
}

bool IsQuery(const Syscall* row) {
  return row != nullptr && row->level == Level::kBase && row->blocking == Syscall::kNeverBlocks;
}

}  // namespace

Phase LeaderTask::OnCall(const Call& call) {
  watchdog_.in_passing = IsQuery(RowOf(call));
  if (variant().zone().kernel_vdso().Contains(regs().rip)) {
    // The kernel's clock needs a call on this host, which the agent then makes itself.
    slot().attention = 1;
    space_state().kernel_clock = 0;
    Return(call, -ENOSYS);
    return Phase::kProgram;
  }
  if (AgentOffset()) {
    Fail(absl::StrCat("the program made the call ", CallName(call.number),
                      " from inside the agent, where mvx allows no such thing"));
  }
  if (std::exchange(slot().handoff.stage, Handoff::kUntouched) == Handoff::kReturned &&
      settings().uses_agent()) {
    mode().EnterMonitor(false);
    Return(call, slot().handoff.result);
    return Phase::kInterlude;
  }
  const RunLedger::TimedStop timed(
      parts_.ledger, RowsOf(call.number).empty() ? "unknown call" : FirstRowOf(call.number).name);
  parts_.lockstep.AwaitRoom();
  mode().EnterMonitor(true);
  parts_.ledger.CountMonitorCall();
  ProgramMemory& memory = space_state().memory;
  // Under musl the loader is the C library too.
  memory.is_loading &= memory.interpreter.Contains(regs().rip) && regs().fs_base == 0;
  ReviewEscort(*this, call, memory.is_loading);
  // The call may name the thread that is escorted.
  std::optional<Escort::Pause> pause;
  if (call.number == SYS_sched_getaffinity || call.number == SYS_sched_setaffinity)
    pause.emplace(variant().escort());
  canary_.OnCall(tracee(), call.number, parts_.ledger);
  if (!FirstRowOf(call.number).sends) slot().outputs.last_held = 0;
  const std::unique_ptr<SegmentBuffers> segments =
      space_state().has_segments() ? parts_.shared_memory.BuffersOf(*this) : nullptr;
  RemoteCall remote(tracee(), RowOf(call), call, segments.get(),
                    settings().limits_sends ? kFirstSendLimit : kNoSendLimit);
  CheckPlan(remote.summary());
  if (!tracee().owes_stop() || remote.row() == nullptr) {
    parts_.calls.Handle(*this, remote);
    return Phase::kProgram;
  }
  // The call has to wait until the process is continued.
  Enter(remote, RecordHeader::kAttention);
  wire::Result result;
  result.set_record(remote.Result(0, kRestartAlways, 0));
  watchdog_.must_yield = true;
  Complete(remote, std::move(result));
  return Phase::kProgram;
}

Phase LeaderTask::OnInterrupt() {
  watchdog_.in_passing = false;
  const bool wanted = OthersRelyOn(*this) && wants_interlude();
  if (AgentOffset()) {
    // A hint has wrongly said that the call would not block.
    if (wanted && interruptions_.InAgentCall()) descriptors_->ForgetHints();
    interruptions_.SteerAgent(wanted);
    return Phase::kProgram;
  }
  if (!wanted || variant().zone().kernel_vdso().Contains(regs().rip)) return Phase::kProgram;
  deferred_.KillIfOverdue();
  std::optional<wire::Event> place = watchdog_.FindPlace();
  if (!place) return Phase::kProgram;
  Emit(*std::move(place));
  mode().EnterMonitor(false);
  return Phase::kInterlude;
}

SegmentFault LeaderTask::OnSegmentFault(siginfo_t& fault) {
  watchdog_.in_passing = true;
  if (!space_state().has_segments()) return {};
  // The kernel itself raises the faults of trapped instructions.
  std::optional<RunLedger::TimedStop> timed;
  if (fault.si_code != SI_KERNEL) timed.emplace(parts_.ledger, "shared memory");
  const Escorted escorted(*this);
  return parts_.shared_memory.OnFault(*this, fault);
}

Phase LeaderTask::OnInstruction(TrappedInstruction trapped) {
  const RunLedger::TimedStop timed(parts_.ledger, NameOf(trapped));
  wire::Event event;
  wire::Instruction& instruction = *event.mutable_instruction();
  instruction.set_address(regs().rip);
  std::array<uint32_t, 4> results = {};
  if (trapped == TrappedInstruction::kCpuid) {
    instruction.set_leaf(static_cast<uint32_t>(regs().rax));
    results = settings().cpu.Cpuid(instruction.leaf(), static_cast<uint32_t>(regs().rcx));
  } else if (trapped == TrappedInstruction::kCheckpoint) {
    UpdateAttention();
  } else {
    const uint64_t time = trapped == TrappedInstruction::kRdtsc ? __rdtsc() : __rdtscp(&results[2]);
    results[0] = static_cast<uint32_t>(time);
    results[3] = static_cast<uint32_t>(time >> 32);
  }
  instruction.mutable_results()->Add(results.begin(), results.end());
  CompleteInstruction(*this, trapped, results);
  space_state().NoteLoaderStop(instruction.address());
  if (ReadsCounter(trapped) && settings().takes_local_calls() && uses_hints()) {
    LeaderSpace& state = space_state();
    if (state.sites.Count(instruction.address(), SyscallSites::kHotCounter)) {
      if (auto patch =
              PatchCounterSite(*this, state.trampolines, parts_.images, instruction.address()))
        Announce(*std::move(patch));
    }
    // The agent has left the reading to the monitor, which ends a long turn.
    watchdog_.must_yield |= OthersWait(*turn().page) && slot().turn.calls >= kCallsPerTurn;
  }
  // A loop that reads the time never repeats its state, so this is the place for an interlude.
  const bool attention = wants_interlude() || !patches_.empty();
  instruction.set_attention(attention);
  parts_.lockstep.AwaitRoom();
  Emit(std::move(event));
  return InterludeIf(attention);
}

// Threads that run in parallel would not meet the same faults in every variant.
std::optional<wire::Mapping> LeaderTask::MendFault(const siginfo_t& info) {
  if (info.si_signo != SIGBUS || info.si_code != BUS_ADRERR || !settings().has_revisions ||
      mode().parallel()) {
    return std::nullopt;
  }
  return parts_.calls.ExtendSnapshot(*this, reinterpret_cast<uint64_t>(info.si_addr));
}

Phase LeaderTask::OnFault(const siginfo_t& info) {
  if (AgentOffset()) Fail("the program has damaged the agent's state");
  const RunLedger::TimedStop timed(parts_.ledger, "fault");
  wire::Event event;
  wire::Fault& fault = *event.mutable_fault();
  fault.set_signal(info.si_signo);
  fault.set_instruction(regs().rip);
  fault.set_address(reinterpret_cast<uint64_t>(info.si_addr));
  siginfo_t delivered = info;
  if (std::optional<wire::Mapping> more = MendFault(info)) {
    *fault.mutable_mapping() = *std::move(more);
    signals().UndoTrap(info.si_signo);
  } else if (Handles(info.si_signo)) {
    fault.set_frame(EnterHandler(delivered, signals().mask()));
  }
  fault.set_becomes_segv(delivered.si_signo != info.si_signo);
  const bool is_fatal = fault.frame() == 0 && !fault.has_mapping();
  Emit(std::move(event));
  if (is_fatal) {
    AwaitFollowers();
    signals().Die(delivered);
  }
  deferred_.Update();
  parts_.lockstep.AwaitRoom();
  return Phase::kProgram;
}

int LeaderTask::OnSignal(const siginfo_t& info) {
  const bool interrupted =
      static_cast<int64_t>(regs().orig_rax) >= 0 && IsInterrupted(static_cast<int64_t>(regs().rax));
  deferred_.set_interrupted_call(interrupted ? std::optional(regs().orig_rax) : std::nullopt);
  const int passed = deferred_.Receive(info);
  deferred_.set_interrupted_call(std::nullopt);
  interruptions_.SteerAgent(deferred_.deliverable());
  if (process().actions->Of(info.si_signo) == Disposition::kIgnore)
    interruptions_.FinishAgentTransfer();
  return passed;
}

void LeaderTask::DeliverSignals() {
  deferred_.Deliver([this](siginfo_t info, uint64_t mask) {
    wire::Event event;
    wire::Signal& signal = *event.mutable_signal();
    signal.set_mask(mask);
    signal.set_frame(EnterHandler(info, mask));
    if (signal.frame() == 0) signals().Die(info);
    signal.set_info(std::string(reinterpret_cast<const char*>(&info), sizeof info));
    Emit(std::move(event));
  });
}

uint64_t LeaderTask::EnterHandler(siginfo_t& info, uint64_t mask) {
  // The kernel has stopped the thread with its SIGSEGV by then.
  while (!signals().EnterHandler(info, mask)) {
    if (std::exchange(info, NoRoomForFrame()).si_signo == SIGSEGV || !Handles(SIGSEGV)) return 0;
  }
  if (!signals().MoveFrame(regs().rsp - settings().frame_padding)) {
    info = NoRoomForFrame();
    return 0;
  }
  mode().EnterHandler(info.si_signo, regs().rsp);
  return regs().rsp;
}

}  // namespace mvx
