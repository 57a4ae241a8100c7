// The sync agent's ways in and out. It runs on the agent's stack, so that nothing on the program's
// tells where the agent lies.

#include "agents/abi/offsets.h"

// The size of SavedRegisters, and where it has the flags.
#define REGISTERS 136
#define FLAGS 128

// Moves the registers to the SavedRegisters at `base`, or from there. It leaves out rax and rsp.
.macro move_registers direction, base
        .set offset, 8
        .irp name, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        .ifnc \name, rsp
        .ifc \direction, to
        mov %\name, offset(\base)
        .else
        mov offset(\base), %\name
        .endif
        .endif
        .set offset, offset + 8
        .endr
.endm

// The vDSO's wrapper calls these with its SectionFrame on top of the stack.
.macro section_entry name, function
        .globl \name
\name:  lea 8(%rsp), %rdi
        mov %rsp, %gs:MVX_SLOT_PROGRAM_STACK
        mov %gs:MVX_SLOT_STACK_TOP, %rsp
        mov %gs:MVX_SLOT_SELF, %rsi
        call \function
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rsp
        ret
.endm

        .text
        section_entry enter_section, EnterSection
        section_entry leave_section, LeaveSection

// A trampoline jumps here with its AccessSite in rcx, and the program's rcx in the spare word.
        .globl order_access
order_access:
        mov %rsp, %gs:MVX_SLOT_PROGRAM_STACK
        mov %gs:MVX_SLOT_STACK_TOP, %rsp
        pushfq
        sub $FLAGS, %rsp
        mov %rax, (%rsp)
        move_registers to, %rsp
        mov %gs:MVX_SYNC_SPARE, %rax
        mov %rax, 8(%rsp)
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rax
        mov %rax, 32(%rsp)
        cld
        mov %rcx, %rdi
        mov %gs:MVX_SLOT_SELF, %rsi
        mov %rsp, %rdx
        sub $REGISTERS, %rsp
        mov %rsp, %rcx
        call OrderAccess
        pushq FLAGS(%rax)
        popfq
        move_registers from, %rax
        mov (%rax), %rax
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rsp
        jmp *%gs:MVX_SYNC_SPARE

        .globl RunWithRegisters
RunWithRegisters:
        .irp name, rbx, rbp, r12, r13, r14, r15, rsi, rdx
        push %\name
        .endr
        mov %rdi, %rax
        pushq FLAGS(%rax)
        popfq
        move_registers from, %rax
        mov (%rax), %rax
        call *(%rsp)
        mov %rax, (%rsp)
        mov 8(%rsp), %rax
        pushfq
        popq FLAGS(%rax)
        cld
        popq (%rax)
        move_registers to, %rax
        .irp name, rsi, r15, r14, r13, r12, rbp, rbx
        pop %\name
        .endr
        ret

        .globl OutOfStep
OutOfStep:
        ud2

        .section .note.GNU-stack, "", @progbits
