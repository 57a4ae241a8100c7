// Waiting for descriptors.

#ifndef MVX_KERNEL_SYSCALLS_POLL_ROWS_H_
#define MVX_KERNEL_SYSCALLS_POLL_ROWS_H_

#include <sys/epoll.h>
#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Polling(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kSocketRo).MayBlock();
}

// The kernel does not read revents, and writes it even when the call is interrupted.
inline constexpr Arg kPollArray = InOut(Struct(8, Member(0, 6))).Count(1).When(Arg::kAlways);
inline constexpr Arg kTimeLeft = InOut(shape::kTimespec).When(Arg::kAlways);
inline constexpr Shape kEpollEvent = Struct(12, Member(0, 4), CookieMember(4));
inline constexpr Arg kEpollEvents = Out(kEpollEvent).Count(2).UpToResult();

inline constexpr Syscall kPollRows[] = {
    Polling(SYS_poll, "poll").Args(kPollArray, Int(), Int()).BoundedBy(Bound::kOpenFiles),
    Polling(SYS_ppoll, "ppoll")
        .Args(kPollArray, Int(), kTimeLeft, In(shape::kSignalSet), Long())
        .BoundedBy(Bound::kOpenFiles)
        .With(kReplacesMask),
    Polling(SYS_select, "select")
        .Args(Int(), FdSet(), FdSet(), FdSet(), kTimeLeft)
        .BoundedBy(Bound::kDescriptorTable),
    Polling(SYS_pselect6, "pselect6")
        .Args(Int(), FdSet(), FdSet(), FdSet(), kTimeLeft,
              Indirect(kIn, 0, Member(8, 8), Bytes()).AtMost(8))
        .BoundedBy(Bound::kDescriptorTable)
        .With(kReplacesMask),

    // These wait, so that no socket which is closed later has a queue from before the first set.
    Syscall(SYS_epoll_create, "epoll_create").Args(Int()).Does(Effect::kMakesEpoll),
    Syscall(SYS_epoll_create1, "epoll_create1").Args(Flags()).Does(Effect::kMakesEpoll),
    Syscall(SYS_epoll_ctl, "epoll_ctl")
        .When(1, EPOLL_CTL_DEL, "EPOLL_CTL_DEL")
        .Args(Fd(), Int(), Fd(), Unused())
        .RelaxedFrom(Level::kSocketRw),
    Syscall(SYS_epoll_ctl, "epoll_ctl")
        .Args(Fd(), Int(), Fd(), In(kEpollEvent))
        .RelaxedFrom(Level::kSocketRw)
        .Note("The event's data is not compared: each variant gets its own back."),
    Polling(SYS_epoll_wait, "epoll_wait")
        .Args(Fd(), kEpollEvents, Int(), Int())
        .Timeout(3, Syscall::kMilliseconds),
    Polling(SYS_epoll_pwait, "epoll_pwait")
        .Args(Fd(), kEpollEvents, Int(), Int(), In(shape::kSignalSet), Long())
        .With(kReplacesMask)
        .Timeout(3, Syscall::kMilliseconds),
    Polling(SYS_epoll_pwait2, "epoll_pwait2")
        .Args(Fd(), kEpollEvents, Int(), In(shape::kTimespec), In(shape::kSignalSet), Long())
        .With(kReplacesMask)
        .Timeout(3, Syscall::kTimespec),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_POLL_ROWS_H_
