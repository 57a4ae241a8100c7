// Looking at files and changing the file system.

#ifndef MVX_KERNEL_SYSCALLS_PATH_ROWS_H_
#define MVX_KERNEL_SYSCALLS_PATH_ROWS_H_

#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

inline constexpr Shape kStat = Bytes(144);
inline constexpr Shape kStatfs = Bytes(120);

inline constexpr Arg kAttributeIn = In().Count(3).UnlessNegative().AtMost(65536);
inline constexpr Arg kAttributeOut = Out().Count(3).AtMost(65536).UpToResult();
inline constexpr Arg kAttributeNames = Out().Count(2).AtMost(65536).UpToResult();

inline constexpr Syscall kPathRows[] = {
    FileQuery(SYS_stat, "stat").Args(String(), Out(kStat)).Does(Effect::kStats),
    FileQuery(SYS_lstat, "lstat").Args(String(), Out(kStat)).Does(Effect::kStats),
    Syscall(SYS_fstat, "fstat")
        .Args(Fd(), Out(kStat))
        .RelaxedFrom(Level::kNonsocketRo, Level::kSocketRo)
        .Does(Effect::kStats),
    FileQuery(SYS_newfstatat, "newfstatat")
        .Args(Fd(), String(), Out(kStat), Flags())
        .Does(Effect::kStats),
    FileQuery(SYS_statx, "statx")
        .Args(Fd(), String(), Flags(), Flags(), Out(Bytes(256)))
        .Does(Effect::kStats),
    FileQuery(SYS_statfs, "statfs").Args(String(), Out(kStatfs)),
    FileQuery(SYS_fstatfs, "fstatfs").Args(Fd(), Out(kStatfs)),
    FileQuery(SYS_ustat, "ustat").Args(Int(), Out(Bytes(32))),
    FileQuery(451, "cachestat").Args(Fd(), In(Bytes(16)), Out(Bytes(40)), Flags()),
    FileQuery(SYS_access, "access").Args(String(), Flags()),
    FileQuery(SYS_faccessat, "faccessat").Args(Fd(), String(), Flags()),
    FileQuery(SYS_faccessat2, "faccessat2").Args(Fd(), String(), Flags(), Flags()),
    FileQuery(SYS_readlink, "readlink").Args(String(), Out().Count(2).UpToResult(), Int()),
    FileQuery(SYS_readlinkat, "readlinkat")
        .Args(Fd(), String(), Out().Count(3).UpToResult(), Int()),
    FileQuery(SYS_getcwd, "getcwd").Args(Out().Count(1).AtMost(4096).UpToResult(), Long()),

    Syscall(SYS_chdir, "chdir").Args(String()).With(kChangesSender).OnlyPrepares(),
    Syscall(SYS_fchdir, "fchdir").Args(Fd()).With(kChangesSender).OnlyPrepares(),
    Syscall(SYS_umask, "umask").Args(Flags()).OnlyPrepares(),

    Syscall(SYS_mkdir, "mkdir").Args(String(), Flags()),
    Syscall(SYS_mkdirat, "mkdirat").Args(Fd(), String(), Flags()),
    Syscall(SYS_mknod, "mknod").Args(String(), Flags(), Flags()),
    Syscall(SYS_mknodat, "mknodat").Args(Fd(), String(), Flags(), Flags()),
    Syscall(SYS_link, "link").Args(String(), String()),
    Syscall(SYS_linkat, "linkat").Args(Fd(), String(), Fd(), String(), Flags()),
    Syscall(SYS_symlink, "symlink").Args(String(), String()),
    Syscall(SYS_symlinkat, "symlinkat").Args(String(), Fd(), String()),
    Syscall(SYS_rename, "rename").Args(String(), String()),
    Syscall(SYS_renameat, "renameat").Args(Fd(), String(), Fd(), String()),
    Syscall(SYS_renameat2, "renameat2").Args(Fd(), String(), Fd(), String(), Flags()),
    Syscall(SYS_unlink, "unlink").Args(String()).Does(Effect::kUnlinks),
    Syscall(SYS_unlinkat, "unlinkat").Args(Fd(), String(), Flags()).Does(Effect::kUnlinks),
    Syscall(SYS_rmdir, "rmdir").Args(String()).Does(Effect::kUnlinks),

    Syscall(SYS_truncate, "truncate").Args(String(), Long()),
    Syscall(SYS_ftruncate, "ftruncate").Args(Fd(), Long()),
    Syscall(SYS_fallocate, "fallocate").Args(Fd(), Flags(), Long(), Long()),

    Syscall(SYS_chmod, "chmod").Args(String(), Flags()),
    Syscall(SYS_fchmod, "fchmod").Args(Fd(), Flags()),
    Syscall(SYS_fchmodat, "fchmodat").Args(Fd(), String(), Flags()),
    Syscall(452, "fchmodat2").Args(Fd(), String(), Flags(), Flags()),
    Syscall(SYS_chown, "chown").Args(String(), Int(), Int()),
    Syscall(SYS_lchown, "lchown").Args(String(), Int(), Int()),
    Syscall(SYS_fchown, "fchown").Args(Fd(), Int(), Int()),
    Syscall(SYS_fchownat, "fchownat").Args(Fd(), String(), Int(), Int(), Flags()),
    Syscall(SYS_utime, "utime").Args(String(), In(Bytes(16))),
    Syscall(SYS_utimes, "utimes").Args(String(), In(Bytes(32))),
    Syscall(SYS_futimesat, "futimesat").Args(Fd(), String(), In(Bytes(32))),
    Syscall(SYS_utimensat, "utimensat").Args(Fd(), String(), In(Bytes(32)), Flags()).Revised(),

    FileQuery(SYS_getxattr, "getxattr").Args(String(), String(), kAttributeOut, Long()),
    FileQuery(SYS_lgetxattr, "lgetxattr").Args(String(), String(), kAttributeOut, Long()),
    FileQuery(SYS_fgetxattr, "fgetxattr").Args(Fd(), String(), kAttributeOut, Long()),
    FileQuery(SYS_listxattr, "listxattr").Args(String(), kAttributeNames, Long()),
    FileQuery(SYS_llistxattr, "llistxattr").Args(String(), kAttributeNames, Long()),
    FileQuery(SYS_flistxattr, "flistxattr").Args(Fd(), kAttributeNames, Long()),
    Syscall(SYS_setxattr, "setxattr").Args(String(), String(), kAttributeIn, Long(), Flags()),
    Syscall(SYS_lsetxattr, "lsetxattr").Args(String(), String(), kAttributeIn, Long(), Flags()),
    Syscall(SYS_fsetxattr, "fsetxattr").Args(Fd(), String(), kAttributeIn, Long(), Flags()),
    Syscall(SYS_removexattr, "removexattr").Args(String(), String()),
    Syscall(SYS_lremovexattr, "lremovexattr").Args(String(), String()),
    Syscall(SYS_fremovexattr, "fremovexattr").Args(Fd(), String()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_PATH_ROWS_H_
