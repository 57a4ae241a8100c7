// Ids, credentials, process groups and the limits that a process puts on itself.

#ifndef MVX_KERNEL_SYSCALLS_IDENTITY_ROWS_H_
#define MVX_KERNEL_SYSCALLS_IDENTITY_ROWS_H_

#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

// Given a version that it does not know, the kernel fails and leaves its own in the header.
inline constexpr Arg kCapabilityHeader = InOut(Bytes(8)).When(Arg::kAlways);
inline constexpr Shape kCapabilities = Bytes(24);
inline constexpr char kCapabilityNote[] = "Versions 2 and 3 of the interface only.";

constexpr Syscall Becoming(int number, const char* name) {
  return Syscall(number, name).With(kChangesSender);
}

inline constexpr Syscall kIdentityRows[] = {
    Query(SYS_getpid, "getpid"),
    Query(SYS_gettid, "gettid"),
    Query(SYS_getppid, "getppid"),
    Query(SYS_getpgrp, "getpgrp"),
    Query(SYS_getpgid, "getpgid").Args(Int()),
    Query(SYS_getsid, "getsid").Args(Int()),
    Syscall(SYS_setpgid, "setpgid").Args(Int(), Int()),
    Syscall(SYS_setsid, "setsid"),

    Query(SYS_getuid, "getuid"),
    Query(SYS_geteuid, "geteuid"),
    Query(SYS_getgid, "getgid"),
    Query(SYS_getegid, "getegid"),
    Query(SYS_getresuid, "getresuid").Args(Out(shape::kInt), Out(shape::kInt), Out(shape::kInt)),
    Query(SYS_getresgid, "getresgid").Args(Out(shape::kInt), Out(shape::kInt), Out(shape::kInt)),
    Query(SYS_getgroups, "getgroups")
        .Args(Int(), Out(shape::kInt).Count(0).AtMost(65536).UpToResult()),
    Query(SYS_capget, "capget").Args(kCapabilityHeader, Out(kCapabilities)).Note(kCapabilityNote),

    Becoming(SYS_setuid, "setuid").Args(Int()),
    Becoming(SYS_setgid, "setgid").Args(Int()),
    Becoming(SYS_setreuid, "setreuid").Args(Int(), Int()),
    Becoming(SYS_setregid, "setregid").Args(Int(), Int()),
    Becoming(SYS_setresuid, "setresuid").Args(Int(), Int(), Int()),
    Becoming(SYS_setresgid, "setresgid").Args(Int(), Int(), Int()),
    Becoming(SYS_setfsuid, "setfsuid").Args(Int()),
    Becoming(SYS_setfsgid, "setfsgid").Args(Int()),
    Becoming(SYS_setgroups, "setgroups").Args(Int(), In(shape::kInt).Count(0).AtMost(65536)),
    Becoming(SYS_capset, "capset").Args(kCapabilityHeader, In(kCapabilities)).Note(kCapabilityNote),

    Syscall(SYS_landlock_create_ruleset, "landlock_create_ruleset")
        .Args(In().Count(1).AtMost(4096), Long(), Flags()),
    Syscall(SYS_landlock_add_rule, "landlock_add_rule")
        .When(1, 1, "LANDLOCK_RULE_PATH_BENEATH")
        .Args(Fd(), Int(), In(Bytes(12)), Flags()),
    Syscall(SYS_landlock_add_rule, "landlock_add_rule")
        .When(1, 2, "LANDLOCK_RULE_NET_PORT")
        .Args(Fd(), Int(), In(Bytes(16)), Flags()),
    Becoming(SYS_landlock_restrict_self, "landlock_restrict_self").Args(Fd(), Flags()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_IDENTITY_ROWS_H_
