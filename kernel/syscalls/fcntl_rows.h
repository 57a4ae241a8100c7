// The commands of fcntl.

#ifndef MVX_KERNEL_SYSCALLS_FCNTL_ROWS_H_
#define MVX_KERNEL_SYSCALLS_FCNTL_ROWS_H_

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdint>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Fcntl(uint32_t command, const char* label, Arg argument) {
  return Syscall(SYS_fcntl, "fcntl")
      .With(kHarmlessAlone)
      .When(1, command, label)
      .Args(Fd(), Int(), argument);
}

constexpr Syscall FcntlQuery(uint32_t command, const char* label, Arg argument = Unused()) {
  return Fcntl(command, label, argument).RelaxedFrom(Level::kNonsocketRo, Level::kSocketRo);
}

// The type and origin; the start and length. Only open file description locks read l_pid.
inline constexpr Shape kProcessLock = Struct(32, Member(0, 4), Member(8, 16));
inline constexpr Shape kOpenFileLock = Struct(32, Member(0, 4), Member(8, 20));

inline constexpr Syscall kFcntlRows[] = {
    FcntlQuery(F_GETFL, "F_GETFL"),
    Fcntl(F_SETFL, "F_SETFL", Flags())
        .RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw)
        .Does(Effect::kSetsMode),
    FcntlQuery(F_GETFD, "F_GETFD"),
    Fcntl(F_SETFD, "F_SETFD", Flags()).RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw),
    Fcntl(F_DUPFD, "F_DUPFD", Int()).Does(Effect::kDuplicates).OnlyPrepares(),
    Fcntl(F_DUPFD_CLOEXEC, "F_DUPFD_CLOEXEC", Int()).Does(Effect::kDuplicates).OnlyPrepares(),
    FcntlQuery(1027, "F_DUPFD_QUERY", Fd()),
    FcntlQuery(1028, "F_CREATED_QUERY"),

    FcntlQuery(F_GETLK, "F_GETLK", InOut(kProcessLock)),
    Fcntl(F_SETLK, "F_SETLK", In(kProcessLock)),
    Fcntl(F_SETLKW, "F_SETLKW", In(kProcessLock)).MayBlock(),
    FcntlQuery(F_OFD_GETLK, "F_OFD_GETLK", InOut(kOpenFileLock)),
    Fcntl(F_OFD_SETLK, "F_OFD_SETLK", In(kOpenFileLock)),
    Fcntl(F_OFD_SETLKW, "F_OFD_SETLKW", In(kOpenFileLock)).MayBlock(),
    FcntlQuery(F_GETLEASE, "F_GETLEASE"),
    Fcntl(F_SETLEASE, "F_SETLEASE", Int()),

    FcntlQuery(F_GETOWN, "F_GETOWN"),
    Fcntl(F_SETOWN, "F_SETOWN", Int()),
    FcntlQuery(F_GETOWN_EX, "F_GETOWN_EX", Out(Bytes(8))),
    Fcntl(F_SETOWN_EX, "F_SETOWN_EX", In(Bytes(8))),
    FcntlQuery(F_GETSIG, "F_GETSIG"),
    Fcntl(F_SETSIG, "F_SETSIG", Int()),
    Fcntl(F_NOTIFY, "F_NOTIFY", Flags()),

    FcntlQuery(F_GETPIPE_SZ, "F_GETPIPE_SZ"),
    Fcntl(F_SETPIPE_SZ, "F_SETPIPE_SZ", Int()),
    FcntlQuery(F_GET_SEALS, "F_GET_SEALS"),
    Fcntl(F_ADD_SEALS, "F_ADD_SEALS", Flags()),
    FcntlQuery(F_GET_RW_HINT, "F_GET_RW_HINT", Out(shape::kLong)),
    Fcntl(F_SET_RW_HINT, "F_SET_RW_HINT", In(shape::kLong)),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_FCNTL_ROWS_H_
