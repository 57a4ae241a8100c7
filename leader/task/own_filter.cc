#include "leader/task/own_filter.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "agents/embedded.h"
#include "kernel/marshal/outcome.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

bool MayInstall(LeaderTask& task) {
  const pid_t tid = task.tracee().tid();
  return StatusField(tid, "NoNewPrivs") == "1" ||
         (StatusSignals(tid, "CapEff") >> CAP_SYS_ADMIN & 1);
}

int64_t InstallStrict(LeaderTask& task) {
  if (task.own_filter().chain != nullptr) return -EINVAL;
  task.SetOwnFilter({std::make_shared<SeccompChain>(SeccompChain::Strict(), nullptr), true});
  return 0;
}

int64_t InstallFilter(LeaderTask& task, RemoteCall& call, uint32_t flags) {
  constexpr uint32_t kKnownFlags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG |
                                   SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
  if (flags & ~kKnownFlags) return -EINVAL;
  const uint8_t* head = call.Input(2, sizeof(sock_fprog));
  if (head == nullptr) return -EFAULT;
  SeccompChain::Program program(Load<sock_fprog>(head).len);
  if (program.empty() || program.size() > BPF_MAXINSNS) return -EINVAL;
  if (!MayInstall(task)) return -EACCES;
  if (Load<sock_fprog>(head).filter == nullptr) return -EINVAL;
  const std::string_view bytes = call.BlobData(0);
  if (bytes.size() != program.size() * sizeof(sock_filter)) return -EFAULT;
  memcpy(program.data(), bytes.data(), bytes.size());
  const OwnFilter before = task.own_filter();
  if (!SeccompChain::IsValid(program) || before.is_strict) return -EINVAL;
  if (before.chain != nullptr && !before.chain->HasRoomFor(program.size())) return -ENOMEM;

  const auto chain = std::make_shared<const SeccompChain>(std::move(program), before.chain);
  const std::vector<Task*> threads =
      flags & SECCOMP_FILTER_FLAG_TSYNC ? task.process().threads : std::vector<Task*>{&task};
  for (Task* thread : threads) {
    if (!chain->Extends(static_cast<LeaderTask*>(thread)->own_filter().chain.get()))
      return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : OwnTid(thread->tracee().tid());
  }
  const bool no_new_privs = StatusField(task.tracee().tid(), "NoNewPrivs") == "1";
  for (Task* thread : threads) {
    static_cast<LeaderTask*>(thread)->SetOwnFilter(
        {.chain = chain, .owes_no_new_privs = no_new_privs && thread != &task});
  }
  return 0;
}

int64_t AskForAction(const RemoteCall& call) {
  const uint8_t* action = call.Input(2, sizeof(uint32_t));
  if (action == nullptr) return -EFAULT;
  constexpr uint32_t kActions[] = {
      SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO,
      SECCOMP_RET_TRACE,        SECCOMP_RET_LOG,         SECCOMP_RET_ALLOW};
  return std::ranges::count(kActions, Load<uint32_t>(action)) != 0 ? 0 : -EOPNOTSUPP;
}

// Natively the vDSO's functions do not enter the kernel.
bool IsInVdso(LeaderTask& task) {
  return Span(task.space().code().section_wrapper - SectionWrapperOffset(), VdsoImage().size())
      .Contains(task.regs().rip);
}

siginfo_t SignalOfRefusal(LeaderTask& task, const Call& call, uint32_t verdict) {
  siginfo_t info = {};
  info.si_signo = task.own_filter().is_strict ? SIGKILL : SIGSYS;
  info.si_errno = static_cast<int>(verdict & SECCOMP_RET_DATA);
  info.si_code = kSeccompCode;
  info.si_call_addr = reinterpret_cast<void*>(task.regs().rip);
  info.si_syscall = static_cast<int>(call.number);
  info.si_arch = AUDIT_ARCH_X86_64;
  return info;
}

}  // namespace

int64_t ChangeOwnFilter(LeaderTask& task, RemoteCall& call) {
  const uint64_t* args = call.call().args;
  const auto first = static_cast<uint32_t>(args[0]);
  const auto second = static_cast<uint32_t>(args[1]);
  if (call.call().number == SYS_seccomp) {
    if (first == SECCOMP_SET_MODE_FILTER) return InstallFilter(task, call, second);
    if (first == SECCOMP_GET_ACTION_AVAIL && second == 0) return AskForAction(call);
    return first == SECCOMP_SET_MODE_STRICT && second == 0 && args[2] == 0 ? InstallStrict(task)
                                                                           : -EINVAL;
  }
  if (first == PR_GET_SECCOMP)
    return task.own_filter().chain != nullptr || HasInheritedFilter() ? SECCOMP_MODE_FILTER
                                                                      : SECCOMP_MODE_DISABLED;
  if (second == SECCOMP_MODE_FILTER) return InstallFilter(task, call, 0);
  return second == SECCOMP_MODE_STRICT ? InstallStrict(task) : -EINVAL;
}

bool RefuseByOwnFilter(LeaderTask& task, RemoteCall& call) {
  constexpr int64_t kMaxError = 4095;
  const SeccompChain* chain = task.own_filter().chain.get();
  if (task.own_filter().owes_no_new_privs) {
    task.tracee().Run({SYS_prctl, {PR_SET_NO_NEW_PRIVS, 1}});
    task.SetOwnFilter({task.own_filter().chain});
  }
  if (chain == nullptr || IsInVdso(task)) return false;
  const uint32_t verdict = chain->Verdict(call.call(), task.regs().rip);
  const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
  if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) return false;

  task.Enter(call, RecordHeader::kAttention);
  const siginfo_t signal = SignalOfRefusal(task, call.call(), verdict);
  // Nobody traces or listens for the program.
  int64_t value = -ENOSYS;
  if (action == SECCOMP_RET_ERRNO) {
    value = -std::min<int64_t>(verdict & SECCOMP_RET_DATA, kMaxError);
    // To the monitors these would mean that the call starts again, or that a handler has returned.
    if (IsRestart(value) || (value == 0 && call.call().number == SYS_rt_sigreturn)) value = -EINTR;
  } else if (action == SECCOMP_RET_TRAP && task.Handles(SIGSYS)) {
    value = static_cast<int64_t>(call.call().number);
    task.deferred().Receive(signal);
  } else if (action != SECCOMP_RET_TRACE && action != SECCOMP_RET_USER_NOTIF) {
    task.AwaitFollowers();
    task.signals().Die(signal);
  }
  wire::Result result;
  result.set_record(call.Result(0, kRestartAlways, 0));
  Store(&(*result.mutable_record())[offsetof(ResultHeader, value)], value);
  task.Complete(call, std::move(result));
  return true;
}

}  // namespace mvx
