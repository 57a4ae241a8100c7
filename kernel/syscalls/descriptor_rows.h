// Creating, duplicating and closing descriptors.

#ifndef MVX_KERNEL_SYSCALLS_DESCRIPTOR_ROWS_H_
#define MVX_KERNEL_SYSCALLS_DESCRIPTOR_ROWS_H_

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>

#include "kernel/syscalls/row.h"

namespace mvx {

// O_TMPFILE includes O_DIRECTORY, which alone creates nothing.
inline constexpr uint32_t kOpenCreates = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
inline constexpr uint32_t kOpenMode = kOpenCreates | O_ACCMODE | O_TRUNC | O_NONBLOCK;

constexpr Syscall Open(Arg mode) {
  return Syscall(SYS_open, "open").Args(String(), Flags(), mode).Does(Effect::kOpens);
}

constexpr Syscall OpenAt(Arg mode) {
  return Syscall(SYS_openat, "openat").Args(Fd(), String(), Flags(), mode).Does(Effect::kOpens);
}

inline constexpr Syscall kDescriptorRows[] = {
    // Opening a FIFO waits for its other end, unless O_NONBLOCK is given.
    Open(Unused())
        .WhenMasked(1, kOpenMode, O_RDONLY, "read-only")
        .RelaxedFrom(Level::kNonsocketRo)
        .MayBlock(),
    Open(Unused())
        .WhenMasked(1, kOpenMode, O_NONBLOCK, "read-only, non-blocking")
        .RelaxedFrom(Level::kNonsocketRo),
    Open(Unused()).WhenMasked(1, kOpenCreates, 0, "to write").MayBlock(),
    Open(Flags()).MayBlock(),
    OpenAt(Unused())
        .WhenMasked(2, kOpenMode, O_RDONLY, "read-only")
        .RelaxedFrom(Level::kNonsocketRo)
        .MayBlock(),
    OpenAt(Unused())
        .WhenMasked(2, kOpenMode, O_NONBLOCK, "read-only, non-blocking")
        .RelaxedFrom(Level::kNonsocketRo),
    OpenAt(Unused()).WhenMasked(2, kOpenCreates, 0, "to write").MayBlock(),
    OpenAt(Flags()).MayBlock(),
    // Its flags are in memory, where the filter cannot see them, so it is never relaxed.
    Syscall(SYS_openat2, "openat2")
        .Args(Fd(), String(), In().Count(3).AtMost(4096), Long())
        .Does(Effect::kOpens)
        .MayBlock(),
    Syscall(SYS_creat, "creat").Args(String(), Flags()).Does(Effect::kOpens).MayBlock(),
    Syscall(SYS_name_to_handle_at, "name_to_handle_at")
        .RefusedSilently(EOPNOTSUPP,
                         "File handles carry their own size; many file systems have none."),
    Syscall(SYS_open_by_handle_at, "open_by_handle_at")
        .Refused(EOPNOTSUPP, "File handles carry their own size; many file systems have none."),

    Syscall(SYS_close, "close").Args(Fd()).RelaxedFrom(Level::kNonsocketRo).Does(Effect::kCloses),
    Syscall(SYS_close_range, "close_range")
        .Args(Int(), Int(), Flags())
        .RelaxedFrom(Level::kNonsocketRo)
        .Does(Effect::kClosesMany)
        .MonitorOnly(),
    Syscall(SYS_dup, "dup").Args(Fd()).Does(Effect::kDuplicates).OnlyPrepares(),
    Syscall(SYS_dup2, "dup2").Args(Fd(), Fd()).Does(Effect::kReplaces).On(1).OnlyPrepares(),
    Syscall(SYS_dup3, "dup3")
        .Args(Fd(), Fd(), Flags())
        .Does(Effect::kReplaces)
        .On(1)
        .OnlyPrepares(),
    Syscall(SYS_flock, "flock").Args(Fd(), Flags()).MayBlock(),

    Syscall(SYS_pipe, "pipe").Args(Out(Bytes(8))).Does(Effect::kMakesPipe).OnlyPrepares(),
    Syscall(SYS_pipe2, "pipe2")
        .Args(Out(Bytes(8)), Flags())
        .Does(Effect::kMakesPipe)
        .OnlyPrepares(),
    Syscall(SYS_eventfd, "eventfd").Args(Int()).OnlyPrepares(),
    Syscall(SYS_eventfd2, "eventfd2").Args(Int(), Flags()).OnlyPrepares(),
    Syscall(SYS_memfd_create, "memfd_create").Args(String(), Flags()),
    Syscall(SYS_pidfd_open, "pidfd_open").Args(Int(), Flags()),
    Syscall(SYS_pidfd_getfd, "pidfd_getfd").Args(Fd(), Int(), Flags()).Does(Effect::kTakesForeign),

    Syscall(SYS_inotify_init, "inotify_init"),
    Syscall(SYS_inotify_init1, "inotify_init1").Args(Flags()),
    Syscall(SYS_inotify_add_watch, "inotify_add_watch").Args(Fd(), String(), Flags()),
    Syscall(SYS_inotify_rm_watch, "inotify_rm_watch").Args(Fd(), Int()),
    Syscall(SYS_fanotify_init, "fanotify_init").Args(Flags(), Flags()),
    Syscall(SYS_fanotify_mark, "fanotify_mark").Args(Fd(), Flags(), Long(), Fd(), String()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_DESCRIPTOR_ROWS_H_
