// The frame around a section. It is part of the vDSO, where unwinders find its description, since
// threads are cancelled and exceptions are thrown through it.

#include "agents/abi/offsets.h"

// Offsets in SectionFrame, from its end at rbp.
#define FRAME (-MVX_SECTION_FRAME_SIZE)
#define PREVIOUS FRAME
#define REPLACED (FRAME + 8)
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
        cmp $MVX_SECTION_MUTEX, %r10d
        je mutex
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
depart: call *%gs:MVX_SYNC_LEAVE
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

// The leader's short cut for a mutex whose clock is free. It does what EnterMutex and LeaveSection
// would, in a third of the instructions. All else it leaves to them.
mutex:  testb $16, 16(%rdi)             // Robust. Every variant reads this, as it may be shared memory.
        jnz enter
        mov %gs:MVX_SYNC_RING, %r9
        mov %gs:(%r9), %r8
        cmp %gs:MVX_SYNC_SHORT_CUT_END, %r8
        jae enter
        mov %gs:MVX_SLOT_ATTENTION, %eax
        or %gs:MVX_SYNC_WANTED, %rax
        jnz enter

        mov %rdi, %rcx                  // LeadingSide::ClockFor
        and %gs:MVX_SYNC_ADDRESS_MASK, %rcx
        shr $2, %rcx
        movabs $0x9e3779b97f4a7c15, %rax
        imul %rax, %rcx
        shr $50, %rcx
        or $0x8000, %ecx

        mov %cx, %gs:MVX_SYNC_HELD_OBJECT  // Wall::TryLock
        mov %ecx, %r10d
        shl $6, %r10d
        add %gs:MVX_SYNC_WALL, %r10
        mov %gs:(%r10), %eax
        and $~1, %eax
        mov %eax, %gs:MVX_SYNC_OBJECT_TIME
        mov %gs:MVX_SYNC_HOLDER, %r11d
        shl $32, %r11
        lea 1(%rax,%r11), %r11
        lock cmpxchg %r11, %gs:(%r10)
        jne taken
        shl $32, %rcx
        mov %rcx, %gs:MVX_SYNC_WANTED

        imul $0x9e3779b1, %edi, %r10d   // LeadingSide::Log, with SyncRecord::Tag
        shr $27, %r10d
        shl $59, %r10
        or %r10, %rcx
        movabs $0x004000000000000c, %r10
        or %r10, %rcx
        mov %r8d, %r10d
        and $0xfffff, %r10d
        mov %rcx, %gs:128(%r9,%r10)
        mov %eax, %gs:136(%r9,%r10)
        prefetchw %gs:640(%r9,%r10)
        add $12, %r8
        mov %r8, %gs:(%r9)

        movq $0, PREVIOUS(%rbp)
        movq $MVX_SECTION_ONLY_MUTEX, REPLACED(%rbp)
        call *FUNCTION(%rbp)
        mov %rax, RAX(%rbp)
        mov %rdx, ARGUMENTS + 16(%rbp)

        movzwl %gs:MVX_SYNC_HELD_OBJECT, %ecx  // Wall::Release
        shl $6, %ecx
        add %gs:MVX_SYNC_WALL, %rcx
        cmpq $0, %gs:8(%rcx)
        jne depart
        movq $0, %gs:MVX_SYNC_WANTED
        mov %gs:MVX_SYNC_OBJECT_TIME, %eax
        add $2, %eax
        mov %rax, %gs:(%rcx)
        cmpq $0, %gs:8(%rcx)
        jne wake
        movw $0, %gs:MVX_SYNC_HELD_OBJECT
        jmp done

taken:  movw $0, %gs:MVX_SYNC_HELD_OBJECT
        jmp enter
wake:   movq $MVX_SECTION_PASSED_ON, REPLACED(%rbp)
        jmp depart
        .cfi_endproc

        .section .note.GNU-stack, "", @progbits
