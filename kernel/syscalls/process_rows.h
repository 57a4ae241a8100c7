#ifndef MVX_KERNEL_SYSCALLS_PROCESS_ROWS_H_
#define MVX_KERNEL_SYSCALLS_PROCESS_ROWS_H_

#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cerrno>

#include "kernel/syscalls/row.h"

namespace mvx {

constexpr Syscall FutexCommand(uint32_t command, const char* label) {
  return Syscall(SYS_futex, "futex")
      .OnMemory(MemoryUse::kFutex)
      .With(kHarmlessAlone)
      .WhenMasked(1, FUTEX_CMD_MASK, command, label)
      .RelaxedFrom(Level::kNonsocketRo);
}

constexpr Syscall ProcessControl(uint32_t option, const char* label) {
  return Syscall(SYS_prctl, "prctl").When(0, option, label);
}
constexpr Syscall ProcessSetting(uint32_t option, const char* label) {
  return ProcessControl(option, label).Args(Int(), Int());
}
constexpr Syscall ProcessQuery(uint32_t option, const char* label) {
  return ProcessControl(option, label).Args(Int()).RelaxedFrom(Level::kBase);
}
constexpr Syscall ArchControl(uint32_t option, const char* label) {
  return Syscall(SYS_arch_prctl, "arch_prctl").When(0, option, label).Args(Int());
}

// flags, then pidfd, child_tid and parent_tid, whose use depends on the flags and which the
// monitors compare as they use them; then exit_signal, stack, stack_size and tls.
inline constexpr Shape kCloneArguments =
    Struct(64, Member(0, 8), Member(32, 8), AddressMember(40), Member(48, 8), AddressMember(56));
inline constexpr Arg kFilterProgram = Indirect(kIn, 8, Member(0, 2), Bytes(8));
inline constexpr Arg kFutexWaiters =
    In(Struct(24, Member(0, 8), AddressMember(8), Member(16, 8))).Count(1).AtMost(FUTEX_WAITV_MAX);

constexpr Syscall OnOwnFilter(Syscall row) { return row.HandledAs(Handling::kOwnFilter).Revised(); }
constexpr Syscall Seccomp(uint32_t operation, const char* label, Arg argument) {
  return OnOwnFilter(Syscall(SYS_seccomp, "seccomp").When(0, operation, label))
      .Args(Int(), Flags(), argument);
}
constexpr Syscall PriorityLock(uint32_t command, const char* label, Arg deadline = Unused()) {
  return FutexCommand(command, label)
      .Args(InOut(Bytes(4)), Flags(), Unused(), deadline)
      .HandledAs(Handling::kPriorityLock)
      .Revised()
      .Note("It locks as natively, but the owner does not get its waiters' priority.");
}

// The pieces of memory are compared by their places, and each variant copies between its own.
constexpr Syscall CopiesOwnMemory(int number, const char* name) {
  constexpr Shape kPiece = Struct(16, AddressMember(0), Member(8, 8));
  return Syscall(number, name)
      .Args(Int(), In(kPiece).Count(2).AtMost(1024), Long(), In(kPiece).Count(4).AtMost(1024),
            Long(), Long())
      .RelaxedFrom(Level::kNonsocketRo)
      .HandledAs(Handling::kOwnMemory)
      .Revised()
      .Note("Only within the calling process, if that has no external shared memory.");
}
inline constexpr Syscall kSetMemoryMap =
    ProcessSetting(PR_SET_MM, "PR_SET_MM").Refused(EPERM, "It would move the leader's heap alone.");

inline constexpr Syscall kProcessRows[] = {
    Syscall(SYS_clone, "clone")
        .WhenMasked(0, CLONE_SETTLS, CLONE_SETTLS, "with CLONE_SETTLS")
        .Args(Flags(), Address(), Unused(), Unused(), Address())
        .HandledAs(Handling::kClone),
    Syscall(SYS_clone, "clone").Args(Flags(), Address()).HandledAs(Handling::kClone),
    Syscall(SYS_clone3, "clone3").Args(In(kCloneArguments), Long()).HandledAs(Handling::kClone),
    Syscall(SYS_fork, "fork").HandledAs(Handling::kClone),
    Syscall(SYS_vfork, "vfork").Does(Effect::kLendsMemory).HandledAs(Handling::kClone),
    Syscall(SYS_execve, "execve")
        .Args(String(), StringArray(), StringArray())
        .HandledAs(Handling::kExec)
        .Note("64-bit programs only."),
    Syscall(SYS_execveat, "execveat")
        .Args(Fd(), String(), StringArray(), StringArray(), Flags())
        .HandledAs(Handling::kExec),
    Syscall(SYS_exit, "exit").Args(Int()).HandledAs(Handling::kExitThread),
    Syscall(SYS_exit_group, "exit_group").Args(Int()).HandledAs(Handling::kExitProcess),
    Syscall(SYS_set_tid_address, "set_tid_address")
        .Args(Address())
        .RelaxedFrom(Level::kBase)
        .HandledAs(Handling::kTidAddress),
    Syscall(SYS_set_robust_list, "set_robust_list")
        .Args(Address(), Long())
        .RelaxedFrom(Level::kNonsocketRo)
        .HandledAs(Handling::kRobustList),
    Syscall(SYS_get_robust_list, "get_robust_list")
        .Args(Int(), Out(Struct(8, AddressMember(0))), Out(Bytes(8))),
    Syscall(SYS_restart_syscall, "restart_syscall")
        .Does(Effect::kResumes)
        .RefusedSilently(EINTR, "The monitor restarts calls itself."),
    Seccomp(SECCOMP_SET_MODE_FILTER, "SECCOMP_SET_MODE_FILTER", kFilterProgram)
        .Note("The leader's monitor applies the filter. There is no listener for notifications."),
    Seccomp(SECCOMP_GET_ACTION_AVAIL, "SECCOMP_GET_ACTION_AVAIL", In(Bytes(4))),
    OnOwnFilter(Syscall(SYS_seccomp, "seccomp")).Args(Int(), Flags(), Address()),
    Syscall(SYS_personality, "personality").When(0, ~0U, "query").Args(Flags()),
    Syscall(SYS_personality, "personality")
        .WhenMasked(0, ~0xb8600ffU, 0, "without effect on mappings")
        .Args(Flags()),
    Syscall(SYS_personality, "personality")
        .Args(Flags())
        .Refused(EINVAL, "Other flags change how the kernel maps memory, on the leader alone."),
    CopiesOwnMemory(SYS_process_vm_readv, "process_vm_readv").With(kHarmlessAlone),
    CopiesOwnMemory(SYS_process_vm_writev, "process_vm_writev"),
    Syscall(SYS_unshare, "unshare").Args(Flags()).Does(Effect::kUnsharesTable).With(kChangesSender),
    Syscall(SYS_setns, "setns").Args(Fd(), Flags()).With(kChangesSender),
    Syscall(SYS_setrlimit, "setrlimit")
        .Args(Int(), In(Bytes(16)))
        .With(kChangesSender)
        .HandledAs(Handling::kResourceLimit),
    Syscall(SYS_prlimit64, "prlimit64")
        .Args(Int(), Int(), In(Bytes(16)), Out(Bytes(16)))
        .With(kChangesSender)
        .HandledAs(Handling::kResourceLimit),

    FutexCommand(FUTEX_WAIT, "FUTEX_WAIT")
        .Args(Address(), Flags(), Int(), In(Bytes(16)))
        .MayBlock(),
    FutexCommand(FUTEX_WAIT_BITSET, "FUTEX_WAIT_BITSET")
        .Args(Address(), Flags(), Int(), In(Bytes(16)), Unused(), Flags())
        .MayBlock(),
    FutexCommand(FUTEX_WAKE, "FUTEX_WAKE").Args(Address(), Flags(), Int()),
    FutexCommand(FUTEX_WAKE_BITSET, "FUTEX_WAKE_BITSET")
        .Args(Address(), Flags(), Int(), Unused(), Unused(), Flags()),
    FutexCommand(FUTEX_REQUEUE, "FUTEX_REQUEUE").Args(Address(), Flags(), Int(), Int(), Address()),
    FutexCommand(FUTEX_CMP_REQUEUE, "FUTEX_CMP_REQUEUE")
        .Args(Address(), Flags(), Int(), Int(), Address(), Int()),
    FutexCommand(FUTEX_WAKE_OP, "FUTEX_WAKE_OP")
        .Args(Address(), Flags(), Int(), Int(), InOut(Bytes(4)), Flags()),
    PriorityLock(FUTEX_LOCK_PI, "FUTEX_LOCK_PI", In(Bytes(16))),
    PriorityLock(FUTEX_LOCK_PI2, "FUTEX_LOCK_PI2", In(Bytes(16))),
    PriorityLock(FUTEX_TRYLOCK_PI, "FUTEX_TRYLOCK_PI"),
    PriorityLock(FUTEX_UNLOCK_PI, "FUTEX_UNLOCK_PI"),
    Syscall(SYS_futex, "futex")
        .OnMemory(MemoryUse::kFutex)
        .Args(Address(), Flags())
        .With(kHarmlessAlone)
        .RefusedSilently(ENOSYS,
                         "Requeueing to a priority-inheriting lock writes to it at any time."),
    Syscall(SYS_futex_waitv, "futex_waitv")
        .Args(kFutexWaiters, Int(), Flags(), In(Bytes(16)), Int())
        .With(kHarmlessAlone)
        .RelaxedFrom(Level::kNonsocketRo)
        .MayBlock()
        .Revised()
        .Note("Its words must not lie in external shared memory."),

    ArchControl(ARCH_SET_FS, "ARCH_SET_FS")
        .Args(Int(), Address())
        .Does(Effect::kSetsThreadPointer)
        .HandledAs(Handling::kEvery),
    ArchControl(ARCH_GET_FS, "ARCH_GET_FS").Args(Int(), Out(Struct(8, AddressMember(0)))),
    ArchControl(ARCH_SET_GS, "ARCH_SET_GS").Refused(EINVAL, "The agent owns the GS base."),
    Syscall(SYS_arch_prctl, "arch_prctl")
        .Args(Int())
        .RefusedSilently(EINVAL, "Shadow stacks, AMX and control of cpuid are not offered."),

    ProcessSetting(PR_SET_PDEATHSIG, "PR_SET_PDEATHSIG"),
    ProcessQuery(PR_GET_PDEATHSIG, "PR_GET_PDEATHSIG").Args(Int(), Out(Bytes(4))),
    ProcessSetting(PR_SET_DUMPABLE, "PR_SET_DUMPABLE")
        .HandledAs(Handling::kEmulated)
        .Note("Only remembered when mvx is not root, as it would lose access to the process."),
    ProcessQuery(PR_GET_DUMPABLE, "PR_GET_DUMPABLE").HandledAs(Handling::kEmulated),
    ProcessSetting(PR_SET_KEEPCAPS, "PR_SET_KEEPCAPS"),
    ProcessQuery(PR_GET_KEEPCAPS, "PR_GET_KEEPCAPS"),
    ProcessSetting(PR_SET_TIMING, "PR_SET_TIMING"),
    ProcessQuery(PR_GET_TIMING, "PR_GET_TIMING"),
    ProcessControl(PR_SET_NAME, "PR_SET_NAME").Args(Int(), String().AtMost(15)),
    ProcessQuery(PR_GET_NAME, "PR_GET_NAME").Args(Int(), Out(Bytes(16))),
    OnOwnFilter(ProcessControl(PR_SET_SECCOMP, ""))
        .When(1, SECCOMP_MODE_FILTER, "PR_SET_SECCOMP with a filter")
        .Args(Int(), Int(), kFilterProgram),
    OnOwnFilter(ProcessSetting(PR_SET_SECCOMP, "PR_SET_SECCOMP")),
    OnOwnFilter(ProcessQuery(PR_GET_SECCOMP, "PR_GET_SECCOMP")),
    ProcessQuery(0x4155'5856, "PR_GET_AUXV")
        .Args(Int(), Address(), Long(), Long(), Long())
        .HandledAs(Handling::kAuxiliaryVector)
        .Revised(),
    ProcessQuery(PR_CAPBSET_READ, "PR_CAPBSET_READ").Args(Int(), Int()),
    ProcessSetting(PR_CAPBSET_DROP, "PR_CAPBSET_DROP"),
    ProcessQuery(PR_GET_TSC, "PR_GET_TSC")
        .Args(Int(), Out(Bytes(4)))
        .HandledAs(Handling::kEmulated),
    ProcessSetting(PR_SET_TSC, "PR_SET_TSC").Refused(EINVAL, "The monitors trap rdtsc themselves."),
    ProcessQuery(PR_GET_SECUREBITS, "PR_GET_SECUREBITS"),
    ProcessSetting(PR_SET_SECUREBITS, "PR_SET_SECUREBITS"),
    ProcessSetting(PR_SET_TIMERSLACK, "PR_SET_TIMERSLACK"),
    ProcessQuery(PR_GET_TIMERSLACK, "PR_GET_TIMERSLACK"),
    ProcessSetting(PR_MCE_KILL, "PR_MCE_KILL").Args(Int(), Int(), Int()),
    ProcessQuery(PR_MCE_KILL_GET, "PR_MCE_KILL_GET"),
    ProcessSetting(PR_SET_PTRACER, "PR_SET_PTRACER"),
    ProcessSetting(PR_SET_CHILD_SUBREAPER, "PR_SET_CHILD_SUBREAPER"),
    ProcessQuery(PR_GET_CHILD_SUBREAPER, "PR_GET_CHILD_SUBREAPER").Args(Int(), Out(Bytes(4))),
    ProcessSetting(PR_SET_NO_NEW_PRIVS, "PR_SET_NO_NEW_PRIVS"),
    ProcessQuery(PR_GET_NO_NEW_PRIVS, "PR_GET_NO_NEW_PRIVS"),
    ProcessQuery(PR_GET_TID_ADDRESS, "PR_GET_TID_ADDRESS")
        .Args(Int(), Out(Struct(8, AddressMember(0)))),
    ProcessSetting(PR_SET_THP_DISABLE, "PR_SET_THP_DISABLE"),
    ProcessQuery(PR_GET_THP_DISABLE, "PR_GET_THP_DISABLE"),
    ProcessSetting(PR_CAP_AMBIENT, "PR_CAP_AMBIENT").Args(Int(), Int(), Int()),
    ProcessQuery(PR_GET_SPECULATION_CTRL, "PR_GET_SPECULATION_CTRL").Args(Int(), Int()),
    ProcessSetting(PR_SET_SPECULATION_CTRL, "PR_SET_SPECULATION_CTRL").Args(Int(), Int(), Int()),
    ProcessSetting(PR_SET_IO_FLUSHER, "PR_SET_IO_FLUSHER"),
    ProcessQuery(PR_GET_IO_FLUSHER, "PR_GET_IO_FLUSHER"),
    ProcessSetting(PR_SET_VMA, "PR_SET_VMA")
        .RefusedSilently(EINVAL, "Mappings get no names, as on a kernel built without them."),
    ProcessQuery(PR_SET_MM, "")
        .When(1, PR_SET_MM_MAP_SIZE, "PR_SET_MM_MAP_SIZE")
        .Args(Int(), Int(), Out(Bytes(4)))
        .Revised(),
    kSetMemoryMap,
    ProcessSetting(PR_SET_SYSCALL_USER_DISPATCH, "PR_SET_SYSCALL_USER_DISPATCH")
        .Refused(EINVAL, "It would divert the calls of the agent and the monitor too."),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_PROCESS_ROWS_H_
