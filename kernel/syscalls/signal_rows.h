#ifndef MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_

#include <sys/syscall.h>

#include "kernel/syscalls/row.h"

namespace mvx {

inline constexpr Shape kSignalAction =
    Struct(32, AddressMember(0), Member(8, 4), AddressMember(16), Member(24, 8));
inline constexpr Shape kSignalStack = Struct(24, AddressMember(0), Member(8, 4), Member(16, 8));

inline constexpr Syscall kSignalRows[] = {
    Syscall(SYS_rt_sigaction, "rt_sigaction")
        .Args(Int(), In(kSignalAction), Out(kSignalAction), Long())
        .HandledAs(Handling::kSignalAction),
    Syscall(SYS_rt_sigprocmask, "rt_sigprocmask")
        .Args(Int(), In(Bytes(8)), Out(Bytes(8)), Long())
        .RelaxedFrom(Level::kNonsocketRo)
        .HandledAs(Handling::kSignalMask),
    Syscall(SYS_rt_sigreturn, "rt_sigreturn")
        .RelaxedFrom(Level::kNonsocketRo)
        .HandledAs(Handling::kSignalReturn),
    Syscall(SYS_sigaltstack, "sigaltstack")
        .Args(In(kSignalStack), Out(kSignalStack))
        .Does(Effect::kSetsSignalStack)
        .HandledAs(Handling::kEvery),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SIGNAL_ROWS_H_
