#include "kernel/tracee.h"

#include <elf.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/files.h"
#include "kernel/call_filter.h"
#include "kernel/layout.h"
#include "kernel/signals.h"

namespace mvx {

namespace {

constexpr uint64_t kNoCall = ~uint64_t{0};

constexpr uint64_t kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                              PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                              PTRACE_O_TRACEEXEC;

const void* AsData(uint64_t value) { return reinterpret_cast<const void*>(value); }

bool IsTrappedCall(const siginfo_t& info) {
  return info.si_signo == SIGSYS && info.si_code == kSeccompCode && info.si_errno == kTrapMark;
}

template <typename Copy>
size_t Transfer(Copy copy, pid_t pid, uint64_t address, const void* local, size_t size) {
  if (size == 0) return 0;
  const iovec here = {const_cast<void*>(local), size};
  const iovec there = {reinterpret_cast<void*>(address), size};
  return std::max<ssize_t>(copy(pid, &here, 1, &there, 1, 0), 0);
}

}  // namespace

size_t ReadProcessMemory(pid_t pid, uint64_t address, void* to, size_t size) {
  return Transfer(process_vm_readv, pid, address, to, size);
}

size_t WriteProcessMemory(pid_t pid, uint64_t address, const void* from, size_t size) {
  return Transfer(process_vm_writev, pid, address, from, size);
}

absl::Status Tracee::Seize(pid_t pid) {
  if (ptrace(PTRACE_SEIZE, pid, nullptr, kOptions) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      std::string(ErrnoError("cannot trace a variant").message()) +
      ".\nmvx needs ptrace: it cannot run under a debugger, with kernel.yama.ptrace_scope above 1, "
      "or in a container that forbids the call.");
}

int64_t Tracee::Request(__ptrace_request request, uint64_t address, const void* data) {
  const int64_t result = ptrace(request, tid_, address, data);
  if (result < 0 && errno == ESRCH) Fiber::Abandon();
  return result;
}

Tracee::~Tracee() {
  if (escort_ != nullptr) escort_->Forget(tid_);
}

void Tracee::SetEscort(Escort* escort) {
  if (escort_ != nullptr && escort == nullptr) escort_->Release(tid_);
  escort_ = escort;
}

void Tracee::CheckAlive() { SignalInfo(); }

void Tracee::StopBeforeDeath() {
  Request(PTRACE_SETOPTIONS, 0, AsData(kOptions | PTRACE_O_TRACEEXIT));
}

void Tracee::LetDie(pid_t tid) { ptrace(PTRACE_CONT, tid, nullptr, nullptr); }

void Tracee::Report(int status) {
  status_ = status;
  ++stops_;
  if (waiter_ != nullptr) std::exchange(waiter_, nullptr)->Wake();
}

void Tracee::Interrupt() const { ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr); }

user_regs_struct Tracee::PresentRegisters(Clock::time_point deadline) const {
  user_regs_struct present = regs;
  const auto read = [&] { return ptrace(PTRACE_GETREGS, tid_, nullptr, &present) == 0; };
  if (!runs_program_ || read()) return present;
  Interrupt();
  while (!read() && Clock::now() < deadline) usleep(100);
  return present;
}

int Tracee::AwaitStatus() {
  while (!status_) {
    waiter_ = Fiber::Current();
    Fiber::Park();
  }
  return *std::exchange(status_, std::nullopt);
}

void Tracee::AwaitBirth() {
  AwaitStatus();
  AdoptRegisters();
}

// Job control happens in here: a stopped thread is left stopped until it is continued.
Stop Tracee::Wait(__ptrace_request how) {
  for (bool stopped = false;;) {
    const int status = AwaitStatus();
    switch (status >> 16) {
      case 0:
        return WSTOPSIG(status) == (SIGTRAP | 0x80) ? Stop::kSyscallExit : Stop::kSignal;
      case PTRACE_EVENT_SECCOMP:
        return Stop::kSyscall;
      case PTRACE_EVENT_EXEC:
        return Stop::kExec;
      case PTRACE_EVENT_STOP:
        if (WSTOPSIG(status) == SIGTRAP && !stopped) return Stop::kInterrupt;
        stopped = WSTOPSIG(status) != SIGTRAP;
        owes_stop_ = stopped && !may_stop_();
        if (owes_stop_) return Stop::kInterrupt;
        Request(stopped ? PTRACE_LISTEN : how, 0, nullptr);
        break;
      default:
        return Stop::kSpawn;
    }
  }
}

// The kernel reports the interruption as a job stop, unless SIGCONT has come meanwhile.
void Tracee::PayStop() {
  if (!std::exchange(owes_stop_, false)) return;
  Interrupt();
  TakeSignals();
}

Stop Tracee::Go(__ptrace_request how, int signal) {
  entered_at_.reset();
  if (escort_ != nullptr) escort_->Take(tid_);
  Request(how, 0, AsData(signal));
  return Wait(how);
}

Stop Tracee::RunProgram(__ptrace_request how, int signal) {
  Request(PTRACE_SETREGS, 0, &regs);
  runs_program_ = true;
  Stop stop = Go(how, signal);
  // An interruption may overtake the signal of a trapped call.
  while (stop == Stop::kInterrupt && HasInheritedFilter() && HasPendingTrap()) stop = Go(how, 0);
  runs_program_ = false;
  return Record(stop);
}

bool Tracee::HasPendingTrap() {
  bool found = false;
  PeekSignals([&found](const siginfo_t& info) { found |= IsTrappedCall(info); });
  return found;
}

Stop Tracee::Record(Stop stop) {
  Request(PTRACE_GETREGS, 0, &regs);
  was_trapped_ = stop == Stop::kSignal && HasInheritedFilter() && IsTrappedCall(SignalInfo());
  if (stop != Stop::kSyscall && !was_trapped_) return stop;
  call_ = {regs.orig_rax, {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9}};
  regs.orig_rax = kNoCall;
  if (was_trapped_) return Stop::kSyscall;
  if (EventMessage() == kForeignCallMark) {
    CheckAlive();  // The message of a dying thread is its status.
    return Stop::kForeignSyscall;
  }
  entered_at_ = regs.rip;
  return stop;
}

void Tracee::AdoptRegisters() {
  Request(PTRACE_GETREGS, 0, &regs);
  regs.orig_rax = kNoCall;
}

void Tracee::Settle() {
  if (entered_at_) return;
  user_regs_struct at_gadget = regs;
  at_gadget.rip = gadget_;
  at_gadget.rax = SYS_read;
  at_gadget.rdi = kStopDescriptor;
  at_gadget.orig_rax = kNoCall;
  at_gadget.eflags &= ~kTrapFlag;
  Request(PTRACE_SETREGS, 0, &at_gadget);
  RunToGadget();
}

void Tracee::RunToGadget() {
  for (Stop stop = Go(PTRACE_CONT, 0); stop != Stop::kSyscall;) {
    stop = Go(PTRACE_CONT, stop == Stop::kSignal ? HandleSignal() : 0);
  }
  entered_at_ = gadget_ + kSyscallInstructionSize;
}

user_regs_struct Tracee::RegistersFor(const Call& call) const {
  user_regs_struct in_call = regs;
  in_call.rip = HasInheritedFilter() ? kMonitorSite : entered_at_.value_or(0);
  in_call.orig_rax = call.number;
  in_call.rdi = call.args[0];
  in_call.rsi = call.args[1];
  in_call.rdx = call.args[2];
  in_call.r10 = call.args[3];
  in_call.r8 = call.args[4];
  in_call.r9 = call.args[5];
  return in_call;
}

Stop Tracee::Start(const Call& call) {
  Settle();
  const user_regs_struct in_call = RegistersFor(call);
  Request(PTRACE_SETREGS, 0, &in_call);
  return Continue();
}

Stop Tracee::Continue() { return Go(PTRACE_SYSCALL, 0); }

int64_t Tracee::Result() {
  user_regs_struct after = {};
  Request(PTRACE_GETREGS, 0, &after);
  regs.fs_base = after.fs_base;
  return static_cast<int64_t>(after.rax);
}

// The kernel must never start the call again, and the gadget has to outlast it.
bool Tracee::MayReturnToGadget(const Call& call) const {
  if (gadget_ == 0 || HasInheritedFilter()) return false;
  switch (call.number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
      return !Span(call.args[0], PageUp(call.args[1])).Contains(gadget_) &&
             (call.number != SYS_mremap || !Span(call.args[4], call.args[2]).Contains(gadget_));
    case SYS_recvmsg:
      return call.args[2] == (MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    case SYS_close_range:
    case SYS_getrlimit:
    case SYS_setrlimit:
    case SYS_socketpair:
      return true;
    default:
      return false;
  }
}

// The gadget takes the result for the number of a call. Its stop so stands in for the one at the
// end of this call, and for the one that the next call would need.
int64_t Tracee::RunAndReturnToGadget(const Call& call) {
  Settle();
  user_regs_struct present = RegistersFor(call);
  present.rip = gadget_;
  present.eflags &= ~kTrapFlag;
  Request(PTRACE_SETREGS, 0, &present);
  RunToGadget();
  Request(PTRACE_GETREGS, 0, &present);
  return static_cast<int64_t>(present.orig_rax);
}

int64_t Tracee::Run(const Call& call) {
  if (observer_ != nullptr) observer_->BeforeCall(call);
  int64_t result = 0;
  if (MayReturnToGadget(call)) {
    result = RunAndReturnToGadget(call);
  } else {
    for (Stop stop = Start(call); stop != Stop::kSyscallExit;) stop = Continue();
    result = Result();
  }
  if (observer_ != nullptr) observer_->AfterCall(tid_, call, result);
  return result;
}

uint64_t Tracee::EventMessage() {
  uint64_t message = 0;
  Request(PTRACE_GETEVENTMSG, 0, &message);
  return message;
}

siginfo_t Tracee::SignalInfo() {
  siginfo_t info = {};
  Request(PTRACE_GETSIGINFO, 0, &info);
  // The thread has been killed since it reported, and has stopped again on its way to death.
  if (info.si_signo == SIGTRAP && info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << 8))
    Fiber::Abandon();
  return info;
}

void Tracee::SetSignalInfo(const siginfo_t& info) { Request(PTRACE_SETSIGINFO, 0, &info); }

uint64_t Tracee::SignalMask() {
  uint64_t mask = 0;
  Request(PTRACE_GETSIGMASK, sizeof mask, &mask);
  return mask;
}

void Tracee::SetSignalMask(uint64_t mask) { Request(PTRACE_SETSIGMASK, sizeof mask, &mask); }

void Tracee::PeekSignals(const std::function<void(const siginfo_t&)>& visit) {
  std::array<siginfo_t, 32> pending;
  for (const uint32_t queue : {0, int{PTRACE_PEEKSIGINFO_SHARED}}) {
    // A signal for the monitor cuts the answer short, so only an empty one is the end.
    for (__ptrace_peeksiginfo_args range = {.off = 0, .flags = queue, .nr = pending.size()};
         range.nr > 0;) {
      const int64_t count =
          Request(PTRACE_PEEKSIGINFO, reinterpret_cast<uint64_t>(&range), pending.data());
      if (count <= 0) break;
      for (int64_t i = 0; i < count; ++i) visit(pending[i]);
      range.off += count;
      range.nr -= static_cast<int32_t>(count);
    }
  }
}

std::string Tracee::ExtendedRegisters() {
  std::string state(size_t{16} << 10, '\0');
  iovec buffer = {state.data(), state.size()};
  Request(PTRACE_GETREGSET, NT_X86_XSTATE, &buffer);
  state.resize(buffer.iov_len);
  return state;
}

void Tracee::SetExtendedRegisters(std::string state) {
  const iovec buffer = {state.data(), state.size()};
  Request(PTRACE_SETREGSET, NT_X86_XSTATE, &buffer);
}

size_t Tracee::Read(uint64_t address, void* to, size_t size) {
  const size_t copied = ReadProcessMemory(tid_, address, to, size);
  if (copied < size) CheckAlive();
  return copied;
}

bool Tracee::Write(uint64_t address, const void* from, size_t size) {
  if (WriteProcessMemory(tid_, address, from, size) == size) return true;
  CheckAlive();
  return false;
}

}  // namespace mvx
