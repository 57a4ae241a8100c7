// Clocks, sleeps and timers.

#ifndef MVX_KERNEL_SYSCALLS_TIME_ROWS_H_
#define MVX_KERNEL_SYSCALLS_TIME_ROWS_H_

#include <sys/syscall.h>

#include <ctime>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

// An interval and a value, as an itimerval or an itimerspec.
inline constexpr Shape kTimer = Bytes(32);
inline constexpr Shape kTimezone = Bytes(8);
inline constexpr Arg kSleepLeft = Out(shape::kTimespec).When(Arg::kOnInterrupt);

// The modes say which other members are set. A query, the usual case, sets none of them.
inline constexpr Arg kTimex = InOut(Struct(208, Member(0, 4)));
inline constexpr char kTimexNote[] = "Of the timex, only the modes are compared.";

inline constexpr Syscall kTimeRows[] = {
    Query(SYS_clock_gettime, "clock_gettime").Args(Int(), Out(shape::kTimespec)),
    Query(SYS_clock_getres, "clock_getres").Args(Int(), Out(shape::kTimespec)),
    Query(SYS_gettimeofday, "gettimeofday").Args(Out(shape::kTimeval), Out(kTimezone)),
    Query(SYS_time, "time").Args(Out(shape::kLong)),
    Query(SYS_times, "times").Args(Out(Bytes(32))),

    Syscall(SYS_clock_settime, "clock_settime").Args(Int(), In(shape::kTimespec)),
    Syscall(SYS_settimeofday, "settimeofday").Args(In(shape::kTimeval), In(kTimezone)),
    Syscall(SYS_adjtimex, "adjtimex").Args(kTimex).Note(kTimexNote),
    Syscall(SYS_clock_adjtime, "clock_adjtime").Args(Int(), kTimex).Note(kTimexNote),

    Syscall(SYS_nanosleep, "nanosleep")
        .Args(In(shape::kTimespec), kSleepLeft)
        .RelaxedFrom(Level::kBase)
        .MayBlock(),
    Syscall(SYS_clock_nanosleep, "clock_nanosleep")
        .WhenMasked(1, TIMER_ABSTIME, TIMER_ABSTIME, "TIMER_ABSTIME")
        .Args(Int(), Flags(), In(shape::kTimespec), Unused())
        .RelaxedFrom(Level::kBase)
        .MayBlock(),
    Syscall(SYS_clock_nanosleep, "clock_nanosleep")
        .Args(Int(), Flags(), In(shape::kTimespec), kSleepLeft)
        .RelaxedFrom(Level::kBase)
        .MayBlock(),

    Syscall(SYS_alarm, "alarm").Args(Int()).RelaxedFrom(Level::kNonsocketRo),
    Query(SYS_getitimer, "getitimer").Args(Int(), Out(kTimer)),
    Syscall(SYS_setitimer, "setitimer")
        .Args(Int(), In(kTimer), Out(kTimer))
        .RelaxedFrom(Level::kNonsocketRo),
    Syscall(SYS_timer_create, "timer_create")
        .Args(Int(), In(shape::kSigevent), Out(shape::kInt))
        .Note("The thread that SIGEV_THREAD_ID names is not compared."),
    Syscall(SYS_timer_settime, "timer_settime")
        .Args(Int(), Flags(), In(kTimer), Out(kTimer))
        .RelaxedFrom(Level::kNonsocketRo),
    Query(SYS_timer_gettime, "timer_gettime").Args(Int(), Out(kTimer)),
    Query(SYS_timer_getoverrun, "timer_getoverrun").Args(Int()),
    Syscall(SYS_timer_delete, "timer_delete").Args(Int()),
    Syscall(SYS_timerfd_create, "timerfd_create").Args(Int(), Flags()),
    Syscall(SYS_timerfd_settime, "timerfd_settime")
        .Args(Fd(), Flags(), In(kTimer), Out(kTimer))
        .RelaxedFrom(Level::kNonsocketRw),
    FileQuery(SYS_timerfd_gettime, "timerfd_gettime").Args(Fd(), Out(kTimer)),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_TIME_ROWS_H_
