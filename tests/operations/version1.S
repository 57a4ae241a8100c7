// The program in version1.mvx. It has no libc and asks nothing of the processor, so the recording
// replays on any host. It was recorded in an empty folder with:
//
//   gcc -nostdlib -static-pie -s -Wl,-z,noseparate-code -o version1 version1.S
//   env -i mvx-leader --policy lockstep --record version1.mvx ./version1 >/dev/null

#include <sys/syscall.h>

        .globl  _start
_start: lea     buffer(%rip), %rdi
        mov     $8, %esi
        xor     %edx, %edx
        mov     $SYS_getrandom, %eax
        syscall

        mov     %eax, %edx
        mov     %rdi, %rsi
        mov     $1, %edi
        mov     $SYS_write, %eax
        syscall

        mov     $7, %edi
        mov     $SYS_exit_group, %eax
        syscall

        .lcomm  buffer, 8
        .section .note.GNU-stack, "", @progbits
