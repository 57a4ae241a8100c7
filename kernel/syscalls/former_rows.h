// What the first release has in place of the rows that are marked Revised(). Its recordings and its
// followers need these. A revised row that has none here was an unknown command.

#ifndef MVX_KERNEL_SYSCALLS_FORMER_ROWS_H_
#define MVX_KERNEL_SYSCALLS_FORMER_ROWS_H_

#include <linux/prctl.h>
#include <sys/syscall.h>

#include <cerrno>

#include "kernel/syscalls/ipc_rows.h"
#include "kernel/syscalls/process_rows.h"
#include "kernel/syscalls/refused_rows.h"
#include "kernel/syscalls/row.h"
#include "kernel/syscalls/socket_rows.h"

namespace mvx {

inline constexpr char kNeedsUpgrade[] =
    "It needs a run without --partial, whose followers all have this release of mvx.";

inline constexpr char kWholeSet[] =
    "External shared memory, --partial and older followers each rule it out.";

static constexpr Syscall kFormerRows[] = {
    Syscall(SYS_seccomp, "seccomp").Args(Int(), Flags()).Refused(ENOSYS, kNeedsUpgrade),
    ProcessSetting(PR_SET_SECCOMP, "PR_SET_SECCOMP").Refused(EINVAL, kNeedsUpgrade),
    ProcessQuery(PR_GET_SECCOMP, "PR_GET_SECCOMP").RefusedSilently(EINVAL, kNeedsUpgrade),
    Syscall(SYS_futex, "futex")
        .OnMemory(MemoryUse::kFutex)
        .Args(Address(), Flags())
        .RefusedSilently(ENOSYS, kNeedsUpgrade),
    Syscall(SYS_futex_waitv, "futex_waitv").RefusedSilently(ENOSYS, kNeedsUpgrade),
    Semctl(GETALL, "GETALL", Unused()).Refused(EINVAL, kWholeSet),
    Semctl(SETALL, "SETALL", Unused()).Refused(EINVAL, kWholeSet),
    Syscall(SYS_vmsplice, "vmsplice").Refused(ENOSYS, kNeedsUpgrade),
    Syscall(462, "mseal").RefusedSilently(ENOSYS, kNeedsUpgrade),
    ForeignAccess(SYS_process_vm_readv, "process_vm_readv").With(kHarmlessAlone),
    ForeignAccess(SYS_process_vm_writev, "process_vm_writev"),
    kSetMemoryMap,
    // These leave out the length if there is no buffer.
    kGetSocketName,
    kGetPeerName,
    // Of each time's seconds it compares only the low half.
    Syscall(SYS_utimensat, "utimensat")
        .Args(Fd(), String(),
              In(Struct(32, SigvalMember(0), Member(8, 8), SigvalMember(16), Member(24, 8))),
              Flags()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_FORMER_ROWS_H_
