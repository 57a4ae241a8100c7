// The frame around a section. It is part of the vDSO, where unwinders find its description, since
// threads are cancelled and exceptions are thrown through it.

#include "agents/sync/offsets.h"

// Offsets in SectionFrame, from its end at rbp.
#define FRAME (-MVX_SECTION_FRAME_SIZE)
#define ARGUMENTS (FRAME + 16)
#define RAX (FRAME + 64)
#define KIND (FRAME + 72)
#define FUNCTION (FRAME + 80)
// No function of a runtime has more.
#define STACK_ARGUMENTS 8

        .text
        .balign 64
// pthread_once calls this in place of the program's routine.
        .cfi_startproc
        mov %gs:MVX_SYNC_ROUTINE, %r11
        mov $MVX_SECTION_UNORDERED, %r10d
        .balign MVX_ONCE_STAND_IN

// In place of a function's entry, with the function in r11 and its SectionKind in r10.
        .globl __mvx_section
        .hidden __mvx_section
__mvx_section:
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        sub $MVX_SECTION_FRAME_SIZE, %rsp
        mov %rdi, ARGUMENTS(%rbp)
        mov %rsi, ARGUMENTS + 8(%rbp)
        mov %rdx, ARGUMENTS + 16(%rbp)
        mov %rcx, ARGUMENTS + 24(%rbp)
        mov %r8, ARGUMENTS + 32(%rbp)
        mov %r9, ARGUMENTS + 40(%rbp)
        mov %rax, RAX(%rbp)
        mov %r10, KIND(%rbp)
        mov %r11, FUNCTION(%rbp)
enter:  call *%gs:MVX_SYNC_ENTER
        test %al, %al
        jnz elsewhere
        cmpb $MVX_SECTION_RUNTIME, KIND(%rbp)
        jae copy
invoke: mov ARGUMENTS(%rbp), %rdi
        mov ARGUMENTS + 8(%rbp), %rsi
        mov ARGUMENTS + 16(%rbp), %rdx
        mov ARGUMENTS + 24(%rbp), %rcx
        mov ARGUMENTS + 32(%rbp), %r8
        mov ARGUMENTS + 40(%rbp), %r9
        mov RAX(%rbp), %rax
        call *FUNCTION(%rbp)
        mov %rax, RAX(%rbp)
        mov %rdx, ARGUMENTS + 16(%rbp)
        lea FRAME(%rbp), %rsp
        call *%gs:MVX_SYNC_LEAVE
done:   mov RAX(%rbp), %rax
        mov ARGUMENTS + 16(%rbp), %rdx
        // What the agent leaves in these differs between variants, and tells where it lies.
        .irp name, ecx, esi, edi, r8d, r9d, r10d, r11d
        xor %\name, %\name
        .endr
        .cfi_remember_state
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_restore_state

copy:   .set offset, 8 + 8 * STACK_ARGUMENTS
        .rept STACK_ARGUMENTS
        pushq offset(%rbp)
        .set offset, offset - 8
        .endr
        jmp invoke

elsewhere:
        cmp $MVX_RESUME_CHECKPOINT, %al
        jne done
        wrmsr
        jmp enter
        .cfi_endproc

        .section .note.GNU-stack, "", @progbits
