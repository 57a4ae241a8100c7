// Asking about the host, and administering it.

#ifndef MVX_KERNEL_SYSCALLS_SYSTEM_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SYSTEM_ROWS_H_

#include <linux/kcmp.h>
#include <linux/reboot.h>
#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Syslog(int action, const char* label, Arg buffer) {
  return Syscall(SYS_syslog, "syslog").When(0, action, label).Args(Int(), buffer, Int());
}

inline constexpr Arg kKernelLog = Out().Count(2).UpToResult();

inline constexpr Syscall kSystemRows[] = {
    Query(SYS_getrandom, "getrandom").Args(Out().Count(1).UpToResult(), Long(), Flags()),
    Query(SYS_uname, "uname").Args(Out(Bytes(390))),
    Query(SYS_sysinfo, "sysinfo").Args(Out(Bytes(112))),
    Syscall(SYS_kcmp, "kcmp")
        .When(2, KCMP_FILE, "KCMP_FILE")
        .Args(Int(), Int(), Int(), Int(), Int()),
    Syscall(SYS_kcmp, "kcmp")
        .When(2, KCMP_EPOLL_TFD, "KCMP_EPOLL_TFD")
        .Args(Int(), Int(), Int(), Int(), In(Bytes(12))),
    Syscall(SYS_kcmp, "kcmp").Args(Int(), Int(), Int(), Unused(), Unused()),

    Syslog(2, "SYSLOG_ACTION_READ", kKernelLog).MayBlock(),
    Syslog(3, "SYSLOG_ACTION_READ_ALL", kKernelLog),
    Syslog(4, "SYSLOG_ACTION_READ_CLEAR", kKernelLog),
    Syslog(8, "SYSLOG_ACTION_CONSOLE_LEVEL", Unused()),
    Syscall(SYS_syslog, "syslog").Args(Int(), Unused(), Unused()),

    Syscall(SYS_sethostname, "sethostname").Args(In().Count(1).UnlessNegative().AtMost(64), Int()),
    Syscall(SYS_setdomainname, "setdomainname")
        .Args(In().Count(1).UnlessNegative().AtMost(64), Int()),
    Syscall(SYS_acct, "acct").Args(String()),
    Syscall(SYS_vhangup, "vhangup"),
    Syscall(SYS_reboot, "reboot")
        .When(2, LINUX_REBOOT_CMD_RESTART2, "LINUX_REBOOT_CMD_RESTART2")
        .Args(Flags(), Flags(), Flags(), String()),
    Syscall(SYS_reboot, "reboot").Args(Flags(), Flags(), Flags(), Unused()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SYSTEM_ROWS_H_
