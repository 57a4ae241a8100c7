// Handling and sending signals, and waiting for signals and children.

#ifndef MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_

#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

inline constexpr Shape kSignalAction =
    Struct(32, AddressMember(0), Member(8, 4), AddressMember(16), Member(24, 8));
inline constexpr Shape kSignalStack = Struct(24, AddressMember(0), Member(8, 4), Member(16, 8));
inline constexpr char kSignalfdNote[] =
    "A pointer sent as a signal's value is read as the leader's.";

inline constexpr Syscall kSignalRows[] = {
    Syscall(SYS_rt_sigaction, "rt_sigaction")
        .Args(Int(), In(kSignalAction), Out(kSignalAction), Long())
        .Local()
        .HandledAs(Handling::kSignalAction),
    Syscall(SYS_rt_sigprocmask, "rt_sigprocmask")
        .Args(Int(), In(Bytes(8)), Out(Bytes(8)), Long())
        .Local()
        .HandledAs(Handling::kSignalMask),
    Syscall(SYS_rt_sigreturn, "rt_sigreturn")
        .RelaxedFrom(Level::kNonsocketRo)
        .HandledAs(Handling::kSignalReturn),
    Syscall(SYS_sigaltstack, "sigaltstack")
        .Args(In(kSignalStack), Out(kSignalStack))
        .Does(Effect::kSetsSignalStack)
        .OnlyPrepares()
        .HandledAs(Handling::kEvery),

    Syscall(SYS_kill, "kill").Args(Int(), Int()),
    Syscall(SYS_tkill, "tkill").Args(Int(), Int()),
    Syscall(SYS_tgkill, "tgkill").Args(Int(), Int(), Int()),
    Syscall(SYS_rt_sigqueueinfo, "rt_sigqueueinfo").Args(Int(), Int(), In(shape::kSiginfo)),
    Syscall(SYS_rt_tgsigqueueinfo, "rt_tgsigqueueinfo")
        .Args(Int(), Int(), Int(), In(shape::kSiginfo)),
    Syscall(SYS_pidfd_send_signal, "pidfd_send_signal")
        .Args(Fd(), Int(), In(shape::kSiginfo), Flags()),

    Query(SYS_rt_sigpending, "rt_sigpending").Args(Out().Count(1).AtMost(8), Long()),
    // These end with a signal, which brings in the monitor anyway.
    Syscall(SYS_pause, "pause").RelaxedFrom(Level::kBase).MayBlock().MonitorOnly(),
    Syscall(SYS_rt_sigsuspend, "rt_sigsuspend")
        .Args(In(shape::kSignalSet), Long())
        .With(kReplacesMask)
        .RelaxedFrom(Level::kNonsocketRo)
        .MayBlock()
        .MonitorOnly(),
    Syscall(SYS_rt_sigtimedwait, "rt_sigtimedwait")
        .Args(In(shape::kSignalSet), Out(shape::kSiginfo), In(shape::kTimespec), Long())
        .RelaxedFrom(Level::kNonsocketRo)
        .MayBlock()
        .Timeout(2, Syscall::kTimespec)
        .MonitorOnly(),
    Syscall(SYS_signalfd, "signalfd").Args(Fd(), In(shape::kSignalSet), Long()).Note(kSignalfdNote),
    Syscall(SYS_signalfd4, "signalfd4")
        .Args(Fd(), In(shape::kSignalSet), Long(), Flags())
        .Note(kSignalfdNote),

    Syscall(SYS_wait4, "wait4")
        .Args(Int(), Out(shape::kInt).When(Arg::kOnPositive), Flags(),
              Out(shape::kRusage).When(Arg::kOnPositive))
        .MayBlock(),
    // Whatever the result, the kernel fills the siginfo as far as si_status, and no further.
    Syscall(SYS_waitid, "waitid")
        .Args(Int(), Int(), Out(Bytes(28)).When(Arg::kAlways), Flags(), Out(shape::kRusage))
        .MayBlock(),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_
