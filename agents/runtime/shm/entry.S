// The shared-memory agent's ways in and out. An address outside the bounds of all segments takes a
// few instructions. The rest runs on the agent's stack.

#include "agents/abi/offsets.h"

#define DIRECTION_FLAG 0x400

.macro unless_in_bounds address, target
        cmp segment_table(%rip), \address
        jb \target
        cmp segment_table + 8(%rip), \address
        jae \target
.endm

        .text

// A trampoline jumps here with its SegmentSite in rcx. No register or flag changes.
        .globl enter_access
        .hidden enter_access
enter_access:
        mov %rax, %gs:MVX_SHM_RAX
        lahf
        seto %al
        add $MVX_SEGMENT_SITE_SIZE, %rcx
        mov %rcx, %gs:MVX_SHM_RESUME
        mov %gs:MVX_SHM_ADDRESS, %rcx
        unless_in_bounds %rcx, 1f

        mov %rsp, %gs:MVX_SLOT_PROGRAM_STACK
        mov %gs:MVX_SLOT_STACK_TOP, %rsp
        pushfq
        push %rax
        .irp name, %r15, %r14, %r13, %r12, %r11, %r10, %r9, %r8, %rdi, %rsi, %rbp
        push \name
        .endr
        pushq %gs:MVX_SLOT_PROGRAM_STACK
        push %rbx
        push %rdx
        pushq %gs:MVX_SHM_RCX
        pushq %gs:MVX_SHM_RAX
        cld
        mov %gs:MVX_SLOT_SELF, %rdi
        mov %rsp, %rsi
        movzbl %ah, %edx
        call AccessSegment
        mov 16(%rsp), %rdx
        add $48, %rsp
        .irp name, %rsi, %rdi, %r8, %r9, %r10, %r11
        pop \name
        .endr
        mov 32(%rsp), %rax
        testl $DIRECTION_FLAG, 40(%rsp) // popfq would take as long as all the rest.
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rsp
        jz 1f
        std

1:      add $0x7f, %al                  // It overflows if the program's flag was set.
        sahf
        mov %gs:MVX_SHM_RAX, %rax
        mov %gs:MVX_SHM_RCX, %rcx
        jmp *%gs:MVX_SHM_RESUME

// A trampoline jumps here at the start of a function, with its BulkSite in r11.
        .globl enter_bulk
        .hidden enter_bulk
enter_bulk:
        unless_in_bounds %rdi, 2f
1:      mov %rsp, %gs:MVX_SLOT_PROGRAM_STACK
        mov %gs:MVX_SLOT_STACK_TOP, %rsp
        .irp name, %r10, %r9, %r8, %rcx, %rax, %rdx, %rsi, %rdi
        push \name                      // The last four are a BulkCall.
        .endr
        mov %gs:MVX_SLOT_SELF, %rdi
        mov %r11, %rsi
        mov %rsp, %rdx
        call CallOnSegment
        mov %rax, %r11
        .irp name, %rdi, %rsi, %rdx, %rax, %rcx, %r8, %r9, %r10
        pop \name
        .endr
        mov %gs:MVX_SLOT_PROGRAM_STACK, %rsp
        jmp *%r11
2:      unless_in_bounds %rsi, 3f
        jmp 1b
3:      add $MVX_BULK_SITE_SIZE, %r11
        jmp *%r11

        .section .note.GNU-stack, "", @progbits
