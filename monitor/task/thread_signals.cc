#include "monitor/task/thread_signals.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <string>

#include "base/files.h"
#include "kernel/proc.h"
#include "monitor/task/task.h"

namespace mvx {

namespace {

// Nothing on x86-64 raises it, and unlike a real-time signal it does not queue behind others.
constexpr int kCarrier = SIGSTKFLT;

constexpr uint64_t kHasRestorer = 0x400'0000;
constexpr uint64_t kPlainFlags =
    SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | kHasRestorer;

// A frame has the return address, the kernel's ucontext and the siginfo. The extended registers lie
// above, and the ucontext points to them.
constexpr size_t kFrameMaskOffset = 8 + offsetof(ucontext_t, uc_sigmask);
constexpr size_t kFrameSize = kFrameMaskOffset + 8 + sizeof(siginfo_t);

// A debugger finds the program and its libraries by the auxiliary vector in the core. The kernel
// gets the true one only now, since a program that read it from /proc would give followers the
// leader's addresses. The second way needs no privilege, but replaces all that the kernel has
// noted.
void PrepareCore(Task& task) {
  Tracee& tracee = task.tracee();
  tracee.regs = task.OutsideAgent(tracee.regs);
  const std::string& vector = task.space().code().auxiliary_vector;
  const uint64_t address = task.SpareMemory() + sizeof(prctl_mm_map);
  tracee.Write(address, vector.data(), vector.size());
  if (tracee.Run({SYS_prctl, {PR_SET_MM, PR_SET_MM_AUXV, address, vector.size()}}) == 0) return;
  const std::string stat = ReadFile(ProcPath(tracee.tid(), "stat")).value_or("");
  const auto field = [&stat](int number) { return StatField(stat, number); };
  tracee.Write(task.SpareMemory(), prctl_mm_map{.start_code = field(26),
                                                .end_code = field(27),
                                                .start_data = field(45),
                                                .end_data = field(46),
                                                .start_brk = field(47),
                                                .brk = static_cast<uint64_t>(tracee.Run({SYS_brk})),
                                                .start_stack = field(28),
                                                .arg_start = field(48),
                                                .arg_end = field(49),
                                                .env_start = field(50),
                                                .env_end = field(51),
                                                .auxv = reinterpret_cast<__u64*>(address),
                                                .auxv_size = static_cast<uint32_t>(vector.size()),
                                                .exe_fd = UINT32_MAX});
  tracee.Run({SYS_prctl, {PR_SET_MM, PR_SET_MM_MAP, task.SpareMemory(), sizeof(prctl_mm_map)}});
}

}  // namespace

void ThreadSignals::ApplyMask() { task_.tracee().SetSignalMask(mask_ | kept_back_); }

void ThreadSignals::BeforeRun() {
  if (task_.has_space()) task_.slot().signal_mask = mask_;
}

void ThreadSignals::AfterRun(Stop stop) {
  // The agent leaves its calls to the monitor while that keeps signals back.
  if (!task_.has_space() || kept_back_ != 0) return;
  const uint64_t agents = task_.slot().signal_mask;
  // It may have been stopped between its call and its note.
  if (agents == mask_ && !task_.AgentOffset()) return;
  // The kernel has unblocked the signal of a fault or a trap.
  Tracee& tracee = task_.tracee();
  uint64_t forced = tracee.was_trapped() ? SignalBit(SIGSYS) : 0;
  const auto note = [&forced](const siginfo_t& info) {
    if (IsFault(info)) forced |= SignalBit(info.si_signo);
  };
  if (stop == Stop::kSignal) note(tracee.SignalInfo());
  // An interruption is reported before a fault that came first.
  if (stop == Stop::kInterrupt) tracee.PeekSignals(note);
  mask_ = tracee.SignalMask() | (agents & forced);
}

void ThreadSignals::BlockIgnored() {
  const SignalActions& actions = *task_.process().actions;
  uint64_t ignored = 0;
  for (int signal = 1; signal <= kSignalCount; ++signal)
    ignored |= actions.Of(signal) == Disposition::kIgnore ? SignalBit(signal) : 0;
  task_.tracee().SetSignalMask(mask_ | kept_back_ | ignored);
}

void ThreadSignals::SetMask(uint64_t mask) {
  mask_ = mask & ~kUnblockable;
  ApplyMask();
}

void ThreadSignals::KeepBack(uint64_t signals) {
  if (signals == 0 && kept_back_ == 0) return;
  kept_back_ = signals;
  ApplyMask();
}

int64_t ThreadSignals::ChangeMask(const RemoteCall& call) {
  const uint64_t* args = call.call().args;
  if (args[3] != sizeof mask_) return -EINVAL;
  const uint64_t before = mask_;
  if (args[1] != 0) {
    const uint8_t* input = call.Input(1, sizeof mask_);
    if (input == nullptr) return -EFAULT;
    const auto set = Load<uint64_t>(input);
    const auto how = static_cast<int>(args[0]);
    if (!IsMaskChange(how)) return -EINVAL;
    SetMask(ChangedMask(mask_, how, set));
  }
  return args[2] == 0 || task_.tracee().Write(args[2], before) ? 0 : -EFAULT;
}

int64_t ThreadSignals::ChangeAction(const RemoteCall& call, bool with_output) {
  Call real = call.call();
  if (!with_output) real.args[2] = 0;
  const auto signal = static_cast<int>(real.args[0]);
  const uint8_t* input = call.Input(1, sizeof(SignalAction));
  // The kernel takes the action even if it then cannot write the old one.
  if (input != nullptr && real.args[3] == sizeof mask_ && IsSignal(signal) &&
      !(SignalBit(signal) & kUnblockable)) {
    (*task_.process().actions)[signal] = Load<SignalAction>(input);
  }
  if (!IsSignal(signal)) return task_.tracee().Run(real);
  Permits& permits = task_.space().page().permits;
  permits.known_actions &= ~SignalBit(signal);
  const int64_t result = task_.tracee().Run(real);
  // The agent learns of a handler, unless the kernel would give back other flags, or reset it.
  SignalAction& known = permits.actions[signal - 1] = (*task_.process().actions)[signal];
  known.mask &= ~kUnblockable;
  if (result == 0 && task_.process().actions->Of(signal) == Disposition::kHandle &&
      !(known.flags & ~kPlainFlags)) {
    permits.known_actions |= SignalBit(signal);
  }
  return result;
}

void ThreadSignals::ReturnFromHandler() {
  Tracee& tracee = task_.tracee();
  // The handler has popped its return address.
  task_.mode().LeaveHandler(tracee.regs.rsp - 8);
  tracee.Run({SYS_rt_sigreturn});
  tracee.AdoptRegisters();
  mask_ = tracee.SignalMask();
  if (kept_back_ != 0) ApplyMask();
}

void ThreadSignals::InstallAction(int signal, const SignalAction& action) {
  const uint64_t page = task_.SpareMemory();
  task_.tracee().Write(page, action);
  task_.tracee().Run({SYS_rt_sigaction, {static_cast<uint64_t>(signal), page, 0, sizeof mask_}});
}

void ThreadSignals::UndoTrap(int signal) {
  SignalActions& actions = *task_.process().actions;
  const bool blocked = ((mask_ | kept_back_) & SignalBit(signal)) != 0;
  if (blocked) ApplyMask();
  if (actions[signal].handler != 0 && (blocked || actions.Of(signal) == Disposition::kIgnore)) {
    InstallAction(signal, actions[signal]);
  }
}

void ThreadSignals::StopForSignal() {
  Tracee& tracee = task_.tracee();
  tracee.SetSignalMask(~SignalBit(kCarrier));
  if (tgkill(task_.process().pid, tracee.tid(), kCarrier) != 0) {
    task_.Fail("cannot signal a thread of the variant");
  }
  for (int passed = 0;;) {
    const bool signalled = tracee.Resume(passed) == Stop::kSignal;
    if (signalled && tracee.SignalInfo().si_signo == kCarrier) return;
    passed = signalled ? tracee.HandleSignal() : 0;
  }
}

bool ThreadSignals::EnterHandler(const siginfo_t& info, uint64_t mask_on_arrival) {
  Tracee& tracee = task_.tracee();
  SignalAction& action = (*task_.process().actions)[info.si_signo];
  task_.SettleInterruption(&action);
  tracee.SetSignalMask(mask_on_arrival & ~SignalBit(info.si_signo));
  tracee.SetSignalInfo(info);
  // A step stops as soon as the frame is built.
  if (tracee.Step(info.si_signo) != Stop::kSignal || tracee.regs.rip != action.handler)
    return false;
  if (action.flags & SA_RESETHAND) action.handler = 0;
  if (mask_on_arrival != mask_) tracee.Write(tracee.regs.rsp + kFrameMaskOffset, mask_);
  mask_ = tracee.SignalMask();
  if (kept_back_ != 0) ApplyMask();
  return true;
}

bool ThreadSignals::MoveFrame(uint64_t address) {
  user_regs_struct& regs = task_.regs();
  const uint64_t distance = regs.rsp - address;
  if (distance == 0) return true;
  const auto frame = task_.tracee().Read<std::array<char, kFrameSize>>(regs.rsp);
  if (distance > 4 * kPageSize || !frame ||
      !task_.space().Poke(address, {frame->data(), kFrameSize})) {
    return false;
  }
  regs.rsp -= distance;
  regs.rsi -= distance;
  regs.rdx -= distance;
  return true;
}

void ThreadSignals::Die(const siginfo_t& info) {
  if (SignalBit(info.si_signo) & kCoreSignals) PrepareCore(task_);
  InstallAction(info.si_signo, {});
  StopForSignal();
  task_.tracee().SetSignalMask(~SignalBit(info.si_signo));
  task_.tracee().SetSignalInfo(info);
  task_.tracee().Resume(info.si_signo);
  // The first process of a namespace survives most signals, and even a fault while it is traced.
  // But the kernel ends any process with SIGSEGV whose selector for calls it cannot read.
  if (info.si_signo == SIGSEGV) {
    task_.tracee().Run({SYS_prctl, {PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, 1}});
    task_.tracee().Run({SYS_getpid});
  }
  // It must not go on unchecked.
  kill(task_.process().pid, SIGKILL);
  Fiber::Abandon();
}

}  // namespace mvx
