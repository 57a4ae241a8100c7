// Under ptrace a signal interrupts a call even if the program ignores it, and so does the monitor
// itself. This hides such interruptions, from calls of the monitor and of the agent alike.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "agents/embedded.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/task/task.h"

namespace mvx {
namespace {

// Whether the call, on a descriptor that blocks, transfers all that it is asked to.
bool TransfersAll(const Call& call) {
  const Syscall& row = FirstRowOf(call.number);
  return row.has(kTransfersAll) &&
         (row.sends || (SocketFlagsOf(row, call) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
}

// The call that transfers what is left after `done` bytes, or the next part of that.
std::optional<Call> Remainder(Tracee& tracee, Call call, uint64_t done) {
  if (FirstRowOf(call.number).args[1].kind == Arg::kIovec) {
    std::vector<iovec> parts(std::min<uint32_t>(call.args[2], UIO_MAXIOV));
    tracee.Read(call.args[1], parts.data(), parts.size() * sizeof(iovec));
    call = {SYS_write, {call.args[0]}};
    for (const iovec& part : parts) {
      if (done < call.args[2]) break;
      done -= call.args[2];
      call.args[1] = reinterpret_cast<uint64_t>(part.iov_base);
      call.args[2] = part.iov_len;
    }
  }
  if (done >= std::min(call.args[2], kMaxShipment)) return std::nullopt;
  call.args[1] += done;
  call.args[2] -= done;
  return call;
}

Call CallIn(const user_regs_struct& r) {
  return {r.orig_rax, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
}

}  // namespace

int64_t LeaderTask::Execute(Call call) {
  const int64_t result = ExecuteOnce(call);
  if (result <= 0 || !TransfersAll(call) || !Remainder(tracee(), call, result)) return result;
  bool ignored = false;
  tracee().PeekSignals([&](const siginfo_t& info) {
    ignored |= process().actions->Of(info.si_signo) == Disposition::kIgnore &&
               !(signals().mask() & SignalBit(info.si_signo));
  });
  return ignored ? FinishTransfer(call, result) : result;
}

// An ignored signal has cut the call short after `done` bytes. It goes on until it ends as it would
// have natively: complete, or with the count so far at an error or a signal that has a handler.
int64_t LeaderTask::FinishTransfer(const Call& call, int64_t done) {
  for (tracee().TakeSignals(); !deferred_.deliverable();) {
    const std::optional<Call> rest = Remainder(tracee(), call, done);
    const int64_t result = rest ? ExecuteOnce(*rest) : 0;
    if (result <= 0) break;
    done += result;
  }
  return done;
}

void LeaderTask::FinishAgentTransfer() {
  const Call call = CallIn(regs());
  const auto done = static_cast<int64_t>(regs().rax);
  if (AgentOffset() != AgentOffsets().call + kSyscallInstructionSize || !TransfersAll(call) ||
      done <= 0 || !Remainder(tracee(), call, done)) {
    return;
  }
  regs().orig_rax = ~uint64_t{0};
  regs().rax = FinishTransfer(call, done);
}

int64_t LeaderTask::ExecuteOnce(Call call) {
  const Syscall& row = *FindRow(call);
  const bool may_block = row.blocking != Syscall::kNeverBlocks;
  for (;;) {
    tracee().Settle();
    // The signal then counts as having arrived just as the thread entered the kernel.
    const bool forced = deferred_.deliverable() && may_block;
    if (forced) tracee().Interrupt();
    activity_ = Activity::kCall;
    int64_t result = tracee().Run(call);
    activity_ = Activity::kMonitor;
    if (result == -EINTR && may_block) result = kRestartIfUnhandled;
    if (!IsRestart(result)) return result;
    // Natively the signal came earlier, and a write to a terminal would not have failed for it.
    if (forced && row.sends) return kRestartAlways;
    deferred_.set_interrupted_call(row.number);
    tracee().Settle();
    deferred_.set_interrupted_call(std::nullopt);
    if (deferred_.deliverable() || (must_yield_ && HasTurn())) return result;
    if (result == kRestartFromBlock) {
      call.number = SYS_restart_syscall;
    } else {
      ShortenTimeout(call);
    }
  }
}

// A call that starts again does so with the time left.
void LeaderTask::ShortenTimeout(Call& call) {
  using std::chrono::milliseconds;
  using std::chrono::nanoseconds;
  const Syscall* row = FindRow(call);
  if (row == nullptr || row->timeout_arg == kNoArg) return;
  uint64_t& timeout = call.args[row->timeout_arg];
  const bool in_milliseconds = row->timeout_unit == Syscall::kMilliseconds;
  if (!deadline_ && in_milliseconds) {
    if (static_cast<int32_t>(timeout) < 0) return;
    deadline_ = last_event_ + milliseconds(static_cast<int32_t>(timeout));
  } else if (!deadline_) {
    const std::optional<timespec> given = tracee().Read<timespec>(timeout);
    if (!given || given->tv_sec > INT32_MAX) return;
    deadline_ = last_event_ + std::chrono::seconds(given->tv_sec) + nanoseconds(given->tv_nsec);
  }
  const nanoseconds left = std::max<nanoseconds>(*deadline_ - Clock::now(), {});
  if (in_milliseconds) {
    timeout = std::chrono::ceil<milliseconds>(left).count();
  } else {
    timeout = SpareMemory();
    tracee().Write(timeout, absl::ToTimespec(absl::FromChrono(left)));
  }
}

// The thread has stopped for no call of its own. If it is in the agent's call, or about to be, this
// either restarts that call unseen or lets the agent bring it to the monitor.
void LeaderTask::SteerAgent(bool to_monitor) {
  const AgentHeader agent = AgentOffsets();
  const uint32_t offset = AgentOffset().value_or(0);
  user_regs_struct& r = regs();
  if (to_monitor && offset >= agent.check && offset <= agent.call) {
    r.rip += agent.abort - offset;
  }
  if (offset != agent.call + kSyscallInstructionSize || static_cast<int64_t>(r.orig_rax) < 0)
    return;
  Call call = CallIn(r);
  const Syscall* row = FindRow(call);
  if (static_cast<int64_t>(r.rax) == -EINTR && row != nullptr &&
      row->blocking != Syscall::kNeverBlocks) {
    r.rax = kRestartIfUnhandled;
  }
  if (!IsRestart(static_cast<int64_t>(r.rax))) return;
  if (to_monitor) {
    r.orig_rax = ~uint64_t{0};
    return;
  }
  ShortenTimeout(call);
  r.rdx = call.args[2];
  r.r10 = call.args[3];
}

}  // namespace mvx
