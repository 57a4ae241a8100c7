// The agent's way in and out, and its only `syscall` instructions. See agent.h for the rules.

#include "agents/abi/offsets.h"

#define RESTART_ALWAYS -513

        .section .header, "a"
header:                                 // An AgentHeader.
        .long entry - header
        .long gadget - header
        .long check - header
        .long call - header
        .long abort - header
        .long futex - header
        .long CopyOrFault - header
        .long copy_end - header
        .long enter_section - header
        .long leave_section - header
        .long order_access - header
        .long OutOfStep - header

        .text
// A trampoline jumps here in place of a `syscall` instruction, with the address after that
// instruction in rcx. As with the instruction, only rax, rcx and r11 change.
        .globl entry
entry:
        mov %rsp, %gs:MVX_SLOT_PROGRAM_STACK
        mov %gs:MVX_SLOT_STACK_TOP, %rsp
        .irp register, rbx, rbp, r12, r13, r14, r15
        push %\register                 // From here on, a CallFrame.
        .endr
        pushfq
        push %rcx
        push $0                         // For the result's address. It also aligns the stack.
        push %r9                        // From here on, a Call.
        push %r8
        push %r10
        push %rdx
        push %rsi
        push %rdi
        push %rax
        cld
        mov %gs:MVX_SLOT_SELF, %rdi
        mov %rsp, %rsi
        lea 56(%rsp), %rdx
        call Dispatch
        test %al, %al
        pop %rax
        pop %rdi
        pop %rsi
        pop %rdx
        pop %r10
        pop %r8
        pop %r9
        pop %r11
        pop %rcx
        cmovnz (%r11), %rax
        jnz 1f
        sub $2, %rcx                    // Back to the instruction itself, and so to the monitor.
1:      mov (%rsp), %r11
        popfq
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rsp
        jmp *%rcx

gadget: syscall
        ud2

.macro load_call
        mov 0(%rdi), %rax
        mov 16(%rdi), %rsi
        mov 24(%rdi), %rdx
        mov 32(%rdi), %r10
        mov 40(%rdi), %r8
        mov 48(%rdi), %r9
        mov 8(%rdi), %rdi
.endm

        .globl CallUnlessAttention
CallUnlessAttention:
        load_call
check:  cmpl $0, %gs:MVX_SLOT_ATTENTION
        jne abort
call:   syscall
        ret
abort:  mov $RESTART_ALWAYS, %rax
        ret

        .globl CallNow
CallNow:
        load_call
        jmp call

        .globl CallFutex
CallFutex:
        load_call
futex:  syscall
        ret

// memcpy shares the code. It returns through copy_end too, with a count that nobody reads.
        .globl memcpy
memcpy:
        push %rdi
        call CopyOrFault
        pop %rax
        ret

// rax is not zero until the end, so a fault only has to move the thread to copy_end.
// `rep movsb` takes long to start, and on some processors crawls unless its operands are aligned.
        .globl CopyOrFault
CopyOrFault:
        mov %rdx, %rax
        cmp $8, %rdx
        jb 4f
        lea -8(%rsi,%rdx), %r10         // The last word, which may overlap the one before it.
        lea -8(%rdi,%rdx), %r11
        cmp $32, %rdx
        jbe 3f
1:      mov (%rsi), %r8
        mov 8(%rsi), %r9
        mov %r8, (%rdi)
        mov %r9, 8(%rdi)
        mov 16(%rsi), %r8
        mov 24(%rsi), %r9
        mov %r8, 16(%rdi)
        mov %r9, 24(%rdi)
        add $32, %rsi
        add $32, %rdi
        sub $32, %rdx
        cmp $32, %rdx
        ja 1b
        jmp 3f
2:      mov (%rsi), %r8
        mov %r8, (%rdi)
        add $8, %rsi
        add $8, %rdi
3:      cmp %r10, %rsi
        jb 2b
        mov (%r10), %r8
        mov %r8, (%r11)
        jmp 6f
4:      test %rdx, %rdx
        jz 6f
5:      movzbl -1(%rsi,%rdx), %ecx
        mov %cl, -1(%rdi,%rdx)
        dec %rdx
        jnz 5b
6:      xor %eax, %eax
copy_end:
        ret

        .globl memset
memset:
        mov %rdi, %r8
        mov %esi, %eax
        mov %rdx, %rcx
        rep stosb
        mov %r8, %rax
        ret

        .section .note.GNU-stack, "", @progbits
