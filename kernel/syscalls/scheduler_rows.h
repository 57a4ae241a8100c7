// Priorities, affinity and the use of resources. They apply to the leader's threads alone.

#ifndef MVX_KERNEL_SYSCALLS_SCHEDULER_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SCHEDULER_ROWS_H_

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

inline constexpr Syscall kSchedulerRows[] = {
    Syscall(SYS_sched_yield, "sched_yield").RelaxedFrom(Level::kBase).MayBlock(),
    Query(SYS_getcpu, "getcpu").Args(Out(shape::kInt), Out(shape::kInt), Unused()),
    Query(SYS_sched_getaffinity, "sched_getaffinity")
        .When(0, 0, "of the caller")
        .Args(Int(), Int(), Out().Count(1).UpToResult()),
    // The monitor may have narrowed that thread's for a moment.
    Query(SYS_sched_getaffinity, "sched_getaffinity")
        .Args(Int(), Int(), Out().Count(1).UpToResult())
        .MonitorOnly(),
    Syscall(SYS_sched_setaffinity, "sched_setaffinity")
        .Args(Int(), Int(), In().Count(1).AtMost(1024)),

    Query(SYS_getpriority, "getpriority").Args(Int(), Int()),
    Syscall(SYS_setpriority, "setpriority").Args(Int(), Int(), Int()),
    Query(SYS_ioprio_get, "ioprio_get").Args(Int(), Int()),
    Syscall(SYS_ioprio_set, "ioprio_set").Args(Int(), Int(), Int()),
    Query(SYS_sched_getparam, "sched_getparam").Args(Int(), Out(shape::kInt)),
    Syscall(SYS_sched_setparam, "sched_setparam").Args(Int(), In(shape::kInt)),
    Query(SYS_sched_getscheduler, "sched_getscheduler").Args(Int()),
    Syscall(SYS_sched_setscheduler, "sched_setscheduler").Args(Int(), Int(), In(shape::kInt)),
    Query(SYS_sched_getattr, "sched_getattr")
        .Args(Int(), Out().Count(2).AtMost(4096), Int(), Flags()),
    // The first version of sched_attr has 48 bytes, so what follows may be another variable.
    Syscall(SYS_sched_setattr, "sched_setattr")
        .Args(Int(), In(Struct(56, Member(0, 48))), Flags())
        .Note("The utilisation hints are not compared."),
    Query(SYS_sched_get_priority_max, "sched_get_priority_max").Args(Int()),
    Query(SYS_sched_get_priority_min, "sched_get_priority_min").Args(Int()),
    Query(SYS_sched_rr_get_interval, "sched_rr_get_interval").Args(Int(), Out(shape::kTimespec)),

    Syscall(SYS_membarrier, "membarrier")
        .When(1, MEMBARRIER_CMD_FLAG_CPU, "MEMBARRIER_CMD_FLAG_CPU")
        .Args(Int(), Flags(), Int())
        .RelaxedFrom(Level::kBase),
    Syscall(SYS_membarrier, "membarrier").Args(Int(), Flags(), Unused()).RelaxedFrom(Level::kBase),

    Query(SYS_getrlimit, "getrlimit").Args(Int(), Out(Bytes(16))),
    Query(SYS_getrusage, "getrusage").Args(Int(), Out(shape::kRusage)),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SCHEDULER_ROWS_H_
