// Calls that are refused as a whole. Each fails as it does on a kernel that was built or configured
// without it, so that programs take the path that they already have for that.

#ifndef MVX_KERNEL_SYSCALLS_REFUSED_ROWS_H_
#define MVX_KERNEL_SYSCALLS_REFUSED_ROWS_H_

#include <sys/syscall.h>

#include <cerrno>

#include "kernel/syscalls/row.h"

namespace mvx {

constexpr Syscall ForeignAccess(int number, const char* name) {
  return Syscall(number, name)
      .Refused(EPERM, "It reaches into a process behind the monitors' backs.");
}

constexpr Syscall Asynchronous(int number, const char* name) {
  return Syscall(number, name)
      .With(kHarmlessAlone)
      .RefusedSilently(ENOSYS, "The kernel would do I/O on memory outside any call.");
}

constexpr Syscall ChangesKernel(int number, const char* name) {
  return Syscall(number, name).Refused(EPERM, "It changes the kernel, which the monitors trust.");
}

constexpr Syscall Hardware(int number, const char* name) {
  return Syscall(number, name)
      .Refused(EPERM, "Port I/O needs no system call, so it cannot be replicated.");
}

constexpr Syscall ProtectionKey(int number, const char* name) {
  return Syscall(number, name)
      .RefusedSilently(ENOSYS,
                       "Hosts differ in protection keys, which could also lock out the agent.");
}

constexpr Syscall Obsolete(int number, const char* name) {
  return Syscall(number, name).RefusedSilently(ENOSYS, "Obsolete, or never implemented on x86-64.");
}

constexpr Syscall Recent(int number, const char* name) {
  return Syscall(number, name)
      .RefusedSilently(ENOSYS, "Newer than Linux 6.1, so programs do without it.");
}

inline constexpr Syscall kRefusedRows[] = {
    ForeignAccess(SYS_ptrace, "ptrace"),
    ForeignAccess(SYS_process_madvise, "process_madvise"),

    Asynchronous(SYS_io_setup, "io_setup"),
    Asynchronous(SYS_io_destroy, "io_destroy"),
    Asynchronous(SYS_io_submit, "io_submit"),
    Asynchronous(SYS_io_cancel, "io_cancel"),
    Asynchronous(SYS_io_getevents, "io_getevents"),
    Asynchronous(SYS_io_pgetevents, "io_pgetevents"),
    Asynchronous(SYS_io_uring_setup, "io_uring_setup"),
    Asynchronous(SYS_io_uring_enter, "io_uring_enter"),
    Asynchronous(SYS_io_uring_register, "io_uring_register"),

    Syscall(SYS_rseq, "rseq")
        .Does(Effect::kRegistersRseq)
        .RefusedSilently(ENOSYS,
                         "The kernel would write to memory and move threads at any pre-emption."),
    Syscall(SYS_userfaultfd, "userfaultfd")
        .RefusedSilently(ENOSYS, "It fills pages outside any call of the thread that reads them."),
    Syscall(SYS_perf_event_open, "perf_event_open")
        .With(kHarmlessAlone)
        .RefusedSilently(ENOSYS, "Counters are read without a call, and differ between variants."),
    Syscall(SYS_bpf, "bpf")
        .With(kHarmlessAlone)
        .Refused(ENOSYS, "Its arguments hide pointers, and its programs can touch any memory."),
    Syscall(SYS_memfd_secret, "memfd_secret")
        .RefusedSilently(ENOSYS, "The monitors could not read such memory."),
    Syscall(SYS_remap_file_pages, "remap_file_pages")
        .Refused(ENOSYS, "It rearranges a mapping that the monitors placed."),
    Syscall(SYS_modify_ldt, "modify_ldt")
        .Refused(ENOSYS, "Segments of its own would let a program leave 64-bit mode."),
    ProtectionKey(SYS_pkey_alloc, "pkey_alloc"),
    ProtectionKey(SYS_pkey_free, "pkey_free"),
    ProtectionKey(SYS_pkey_mprotect, "pkey_mprotect"),
    Hardware(SYS_iopl, "iopl"),
    Hardware(SYS_ioperm, "ioperm"),

    ChangesKernel(SYS_init_module, "init_module"),
    ChangesKernel(SYS_finit_module, "finit_module"),
    ChangesKernel(SYS_delete_module, "delete_module"),
    ChangesKernel(SYS_kexec_load, "kexec_load"),
    ChangesKernel(SYS_kexec_file_load, "kexec_file_load"),

    Obsolete(SYS_uselib, "uselib"),
    Obsolete(SYS__sysctl, "_sysctl"),
    Obsolete(SYS_create_module, "create_module"),
    Obsolete(SYS_get_kernel_syms, "get_kernel_syms"),
    Obsolete(SYS_query_module, "query_module"),
    Obsolete(SYS_nfsservctl, "nfsservctl"),
    Obsolete(SYS_getpmsg, "getpmsg"),
    Obsolete(SYS_putpmsg, "putpmsg"),
    Obsolete(SYS_afs_syscall, "afs_syscall"),
    Obsolete(SYS_tuxcall, "tuxcall"),
    Obsolete(SYS_security, "security"),
    Obsolete(SYS_set_thread_area, "set_thread_area"),
    Obsolete(SYS_get_thread_area, "get_thread_area"),
    Obsolete(SYS_lookup_dcookie, "lookup_dcookie"),
    Obsolete(SYS_epoll_ctl_old, "epoll_ctl_old"),
    Obsolete(SYS_epoll_wait_old, "epoll_wait_old"),
    Obsolete(SYS_vserver, "vserver"),

    // By number, since the headers of Linux 6.1 must be enough to build.
    Recent(335, "uretprobe"),
    Recent(453, "map_shadow_stack"),
    Recent(454, "futex_wake"),
    Recent(455, "futex_wait"),
    Recent(456, "futex_requeue"),
    Recent(457, "statmount"),
    Recent(458, "listmount"),
    Recent(459, "lsm_get_self_attr"),
    Recent(460, "lsm_set_self_attr"),
    Recent(461, "lsm_list_modules"),
    Recent(463, "setxattrat"),
    Recent(464, "getxattrat"),
    Recent(465, "listxattrat"),
    Recent(466, "removexattrat"),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_REFUSED_ROWS_H_
