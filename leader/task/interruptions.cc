#include "leader/task/interruptions.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <vector>

#include "agents/embedded.h"
#include "kernel/fd_injector.h"
#include "kernel/syscalls/results.h"
#include "leader/memory/shipping.h"
#include "leader/outputs/socket_facts.h"
#include "leader/task/turns.h"

namespace mvx {
namespace {

// Whether the call, on a descriptor that blocks, transfers all that it is asked to.
bool TransfersAll(const Call& call) {
  const Syscall* row = FindRow(call);
  return row != nullptr && row->has(kTransfersAll) && !OffsetOf(*row, call) &&
         (row->payload == Payload::kMemory ||
          (SocketFlagsOf(*row, call) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
}

// The call that transfers what is left after `done` bytes, or the next part of that.
std::optional<Call> Remainder(Tracee& tracee, Call call, uint64_t done) {
  const Syscall& row = FirstRowOf(call.number);
  if (const Arg::Kind kind = row.args[1].kind; kind != Arg::kBuffer) {
    // A message's address and control data have gone with its first bytes.
    const msghdr message =
        kind == Arg::kMessage ? tracee.Read<msghdr>(call.args[1]).value_or(msghdr()) : msghdr();
    const uint64_t array =
        kind == Arg::kMessage ? reinterpret_cast<uint64_t>(message.msg_iov) : call.args[1];
    std::vector<iovec> parts(
        std::min<uint32_t>(kind == Arg::kMessage ? message.msg_iovlen : call.args[2], UIO_MAXIOV));
    tracee.Read(array, parts.data(), parts.size() * sizeof(iovec));
    call = kind == Arg::kMessage ? Call{SYS_sendto, {call.args[0], 0, 0, SocketFlagsOf(row, call)}}
                                 : Call{SYS_write, {call.args[0]}};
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

int64_t Interruptions::Execute(Call call) {
  const int64_t result = ExecuteOnce(call);
  if (result <= 0 || !TransfersAll(call) || !Remainder(task_.tracee(), call, result)) return result;
  bool ignored = false;
  task_.tracee().PeekSignals([&](const siginfo_t& info) {
    ignored |= task_.process().actions->Of(info.si_signo) == Disposition::kIgnore &&
               !(task_.signals().mask() & SignalBit(info.si_signo));
  });
  return ignored ? FinishTransfer(call, result) : result;
}

// An ignored signal has cut the call short after `done` bytes. It goes on until it ends as it would
// have natively: complete, or with the count so far at an error or a signal that has a handler.
int64_t Interruptions::FinishTransfer(const Call& call, int64_t done) {
  for (task_.tracee().TakeSignals(); !deferred_.deliverable();) {
    const std::optional<Call> rest = Remainder(task_.tracee(), call, done);
    const int64_t result = rest ? ExecuteOnce(*rest) : 0;
    if (result <= 0) break;
    done += result;
  }
  return done;
}

void Interruptions::FinishAgentTransfer() {
  const Call call = CallIn(task_.regs());
  const auto done = static_cast<int64_t>(task_.regs().rax);
  if (task_.AgentOffset() != AgentOffsets().call + kSyscallInstructionSize) return;
  if (const Syscall* row = FindRow(call);
      done == kRestartIfUnhandled && row != nullptr && row->blocking == Syscall::kBlocksOnFd) {
    task_.regs().orig_rax = ~uint64_t{0};
    const bool times_out = SocketTimesOut(call);
    task_.regs().rax = times_out ? -EAGAIN : call.number;
    if (!times_out) task_.regs().rip -= kSyscallInstructionSize;
    return SteerAgent(deferred_.deliverable());
  }
  if (!TransfersAll(call) || done <= 0 || !Remainder(task_.tracee(), call, done)) return;
  task_.regs().orig_rax = ~uint64_t{0};
  task_.regs().rax = FinishTransfer(call, done);
}

int64_t Interruptions::ExecuteOnce(Call call) {
  const Syscall& row = *FindRow(call);
  const bool may_block = row.blocking != Syscall::kNeverBlocks;
  for (;;) {
    task_.tracee().Settle();
    // The signal then counts as having arrived just as the thread entered the kernel.
    const bool forced = deferred_.deliverable() && may_block;
    if (forced) task_.tracee().Interrupt();
    const bool is_long = may_block && IsLongTransfer(row, call);
    if (is_long) task_.signals().BlockIgnored();
    watchdog_.in_call = true;
    int64_t result = task_.tracee().Run(call);
    watchdog_.in_call = false;
    if (is_long) task_.signals().ApplyMask();
    const bool has_timeout = result == -EINTR && row.blocking == Syscall::kBlocksOnFd;
    if (result == -EINTR && may_block) result = kRestartIfUnhandled;
    if (!IsRestart(result)) return result;
    // Natively the signal came earlier, and a write to a terminal would not have failed for it.
    if (forced && row.sends) return kRestartAlways;
    deferred_.set_interrupted_call(row.number);
    task_.tracee().Settle();
    deferred_.set_interrupted_call(std::nullopt);
    if (deferred_.deliverable() || (watchdog_.must_yield && HasTurn(task_))) return result;
    if (has_timeout && SocketTimesOut(call)) return -EAGAIN;
    if (result == kRestartFromBlock) {
      call.number = SYS_restart_syscall;
    } else {
      ShortenTimeout(call);
    }
  }
}

// A call on a socket with a timeout would start again with all of that, so this waits for the rest.
bool Interruptions::SocketTimesOut(const Call& call) {
  const Syscall& row = *FindRow(call);
  if (!row.sends && !row.receives && row.effect != Effect::kAccepts) return false;
  const auto fd = static_cast<int>(call.args[row.fd_arg]);
  const absl::Duration timeout = absl::DurationFromTimeval(SocketOption<timeval>(
      BorrowDescriptor(task_.process().pid, task_.tracee().tid(), fd).value_or(UniqueFd()).get(),
      SOL_SOCKET, row.sends ? SO_SNDTIMEO : SO_RCVTIMEO));
  if (timeout == absl::ZeroDuration()) return false;
  const absl::Duration left = timeout - absl::FromChrono(Clock::now() - watchdog_.last_event());
  task_.tracee().Write(task_.SpareMemory(),
                       pollfd{fd, static_cast<int16_t>(row.sends ? POLLOUT : POLLIN), 0});
  const auto milliseconds = std::clamp<int64_t>(absl::ToInt64Milliseconds(left) + 1, 0, INT32_MAX);
  return ExecuteOnce({SYS_poll, {task_.SpareMemory(), 1, static_cast<uint64_t>(milliseconds)}}) ==
         0;
}

// A call that starts again does so with the time left.
void Interruptions::ShortenTimeout(Call& call) {
  using std::chrono::milliseconds;
  using std::chrono::nanoseconds;
  const Syscall* row = FindRow(call);
  if (row == nullptr || row->timeout_arg == kNoArg) return;
  if (std::exchange(began_, watchdog_.last_event()) != watchdog_.last_event()) deadline_.reset();
  uint64_t& timeout = call.args[row->timeout_arg];
  const bool in_milliseconds = row->timeout_unit == Syscall::kMilliseconds;
  if (!deadline_ && in_milliseconds) {
    if (static_cast<int32_t>(timeout) < 0) return;
    deadline_ = began_ + milliseconds(static_cast<int32_t>(timeout));
  } else if (!deadline_) {
    const std::optional<timespec> given = task_.tracee().Read<timespec>(timeout);
    if (!given || given->tv_sec > INT32_MAX) return;
    deadline_ = began_ + std::chrono::seconds(given->tv_sec) + nanoseconds(given->tv_nsec);
  }
  const nanoseconds left = std::max<nanoseconds>(*deadline_ - Clock::now(), {});
  if (in_milliseconds) {
    timeout = std::chrono::ceil<milliseconds>(left).count();
  } else {
    timeout = task_.SpareMemory();
    task_.tracee().Write(timeout, absl::ToTimespec(absl::FromChrono(left)));
  }
}

bool Interruptions::InAgentCall() const {
  return task_.AgentOffset() == AgentOffsets().call + kSyscallInstructionSize &&
         IsInterrupted(static_cast<int64_t>(task_.regs().rax));
}

void Interruptions::SteerAgent(bool to_monitor) {
  const AgentHeader agent = AgentOffsets();
  const uint32_t offset = task_.AgentOffset().value_or(0);
  user_regs_struct& r = task_.regs();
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
