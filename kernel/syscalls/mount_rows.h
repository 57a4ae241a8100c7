// Mounts, swap and quotas.

#ifndef MVX_KERNEL_SYSCALLS_MOUNT_ROWS_H_
#define MVX_KERNEL_SYSCALLS_MOUNT_ROWS_H_

#include <linux/mount.h>
#include <linux/quota.h>
#include <sys/syscall.h>

#include <cstdint>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Fsconfig(uint32_t command, const char* label, Arg value) {
  return Syscall(SYS_fsconfig, "fsconfig")
      .When(1, command, label)
      .Args(Fd(), Int(), String(), value, Int());
}

// The low byte of a quota command says whose quota is meant.
constexpr Syscall Quotactl(uint32_t command, const char* label, Arg data) {
  return Syscall(SYS_quotactl, "quotactl")
      .WhenMasked(0, ~uint32_t{SUBCMDMASK}, command << SUBCMDSHIFT, label)
      .Args(Flags(), String(), Int(), data);
}

constexpr Syscall QuotactlFd(uint32_t command, const char* label, Arg data) {
  return Syscall(SYS_quotactl_fd, "quotactl_fd")
      .WhenMasked(1, ~uint32_t{SUBCMDMASK}, command << SUBCMDSHIFT, label)
      .Args(Fd(), Flags(), Int(), data);
}

inline constexpr Shape kQuota = Struct(72, Member(0, 68));

inline constexpr Syscall kMountRows[] = {
    Syscall(SYS_mount, "mount")
        .Args(String(), String(), String(), Long(), String())
        .MayBlock()
        .Note("The options must be text."),
    Syscall(SYS_umount2, "umount2").Args(String(), Flags()).MayBlock(),
    Syscall(SYS_chroot, "chroot").Args(String()).With(kChangesSender),
    Syscall(SYS_pivot_root, "pivot_root").Args(String(), String()).With(kChangesSender),
    Syscall(SYS_open_tree, "open_tree").Args(Fd(), String(), Flags()),
    Syscall(SYS_move_mount, "move_mount").Args(Fd(), String(), Fd(), String(), Flags()),
    Syscall(SYS_mount_setattr, "mount_setattr")
        .Args(Fd(), String(), Flags(), In().Count(4).AtMost(4096), Long()),
    Syscall(SYS_fsopen, "fsopen").Args(String(), Flags()),
    Syscall(SYS_fspick, "fspick").Args(Fd(), String(), Flags()),
    Syscall(SYS_fsmount, "fsmount").Args(Fd(), Flags(), Flags()),
    Fsconfig(FSCONFIG_SET_FLAG, "FSCONFIG_SET_FLAG", Address()),
    Fsconfig(FSCONFIG_SET_STRING, "FSCONFIG_SET_STRING", String()),
    Fsconfig(FSCONFIG_SET_BINARY, "FSCONFIG_SET_BINARY", In().Count(4)),
    Fsconfig(FSCONFIG_SET_PATH, "FSCONFIG_SET_PATH", String()),
    Fsconfig(FSCONFIG_SET_PATH_EMPTY, "FSCONFIG_SET_PATH_EMPTY", String()),
    Fsconfig(FSCONFIG_SET_FD, "FSCONFIG_SET_FD", Address()),
    Fsconfig(FSCONFIG_CMD_CREATE, "FSCONFIG_CMD_CREATE", Address()).MayBlock(),
    Fsconfig(FSCONFIG_CMD_RECONFIGURE, "FSCONFIG_CMD_RECONFIGURE", Address()).MayBlock(),
    Syscall(SYS_sysfs, "sysfs")
        .RefusedSilently(
            ENOSYS,
            "It writes a name of any length. Kernels may lack it: /proc/filesystems has the list."),

    Syscall(SYS_swapon, "swapon").Args(String(), Flags()).MayBlock(),
    Syscall(SYS_swapoff, "swapoff").Args(String()).MayBlock(),

    Quotactl(Q_SYNC, "Q_SYNC", Unused()).MayBlock(),
    Quotactl(Q_GETFMT, "Q_GETFMT", Out(shape::kInt)),
    Quotactl(Q_GETINFO, "Q_GETINFO", Out(Bytes(24))),
    Quotactl(Q_GETQUOTA, "Q_GETQUOTA", Out(kQuota)),
    Quotactl(Q_SETQUOTA, "Q_SETQUOTA", In(kQuota)),
    QuotactlFd(Q_SYNC, "Q_SYNC", Unused()).MayBlock(),
    QuotactlFd(Q_GETFMT, "Q_GETFMT", Out(shape::kInt)),
    QuotactlFd(Q_GETINFO, "Q_GETINFO", Out(Bytes(24))),
    QuotactlFd(Q_GETQUOTA, "Q_GETQUOTA", Out(kQuota)),
    QuotactlFd(Q_SETQUOTA, "Q_SETQUOTA", In(kQuota)),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_MOUNT_ROWS_H_
