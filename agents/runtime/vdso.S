// The vDSO that variants get. The kernel's reads the clock behind the monitors' backs and differs
// between hosts. This one makes the calls, at sites that are patched like any other.

#include <sys/syscall.h>

.macro forward name, number
        .globl __vdso_\name
        .type __vdso_\name, @function
        .weak \name
        .set \name, __vdso_\name
__vdso_\name:
        .cfi_startproc
        mov $\number, %eax
        syscall
        ret
        .cfi_endproc
        .size __vdso_\name, . - __vdso_\name
        .balign 16, 0x90
.endm

        .text
        .fill 64, 1, 0x90               // The patcher decodes what comes before a site.
        forward clock_gettime, SYS_clock_gettime
        forward clock_getres, SYS_clock_getres
        forward gettimeofday, SYS_gettimeofday
        forward time, SYS_time
        forward getcpu, SYS_getcpu

        .section .note.GNU-stack, "", @progbits
