// The only code that touches a segment, and the header that tells a monitor where it is.

        .section .header.shm, "a"
header:                                 // A ShmHeader, at kShmHeaderOffset.
        .long perform - header + 128
        .long touch_start - header + 128
        .long touch_end - header + 128
        .long enter_access - . + 128 + 12
        .long enter_bulk - . + 128 + 16

        .text

// A monitor has set the stack and the arguments.
perform:
        call PerformAccess
        hlt

// Each function leaves the stack pointer alone, keeps rbx in r11 and sets r10 while xmm0 lies below
// the stack. So a fault only has to move the thread to touch_end.
.macro function name
        .globl \name
        .hidden \name
\name:  mov %rbx, %r11
        xor %r10d, %r10d
.endm

// Runs `body` with the accumulator and the scratch register of the size in rdx, up to 8.
.macro by_size body
        cmp $8, %rdx
        jne 1f
        \body %rax, %rcx
1:      cmp $4, %rdx
        jne 1f
        \body %eax, %ecx
1:      cmp $2, %rdx
        jne 1f
        \body %ax, %cx
1:      cmp $1, %rdx
        jne 1f
        \body %al, %cl
1:
.endm

.macro move value, unused
        mov (%rsi), \value
        mov \value, (%rdi)
        jmp touched
.endm

.macro add_to value, unused
        mov (%rsi), \value
        lock xadd \value, (%rdi)
        mov \value, (%rsi)
        jmp touched
.endm

.macro exchange value, unused
        mov (%rsi), \value
        xchg \value, (%rdi)
        mov \value, (%rsi)
        jmp touched
.endm

.macro compare_exchange value, desired
        mov (%rsi), \value
        mov (%r8), \desired
        lock cmpxchg \desired, (%rdi)
        mov \value, (%rsi)
        jmp touched
.endm

touch_start:
function MoveOnce
        by_size move
        cmp $16, %rdx
        je 5f
        cmp $256, %rdx
        ja 4f
        xor %ecx, %ecx
        jmp 2f
1:      mov (%rsi,%rcx), %rax
        mov %rax, (%rdi,%rcx)
        mov %r8, %rcx
2:      lea 8(%rcx), %r8
        cmp %rdx, %r8
        jbe 1b
3:      cmp %rdx, %rcx
        je touched
        movzbl (%rsi,%rcx), %eax
        mov %al, (%rdi,%rcx)
        inc %rcx
        jmp 3b
4:      mov %rdx, %rcx
        rep movsb
        jmp touched
5:      movups %xmm0, -16(%rsp)         // Processors with AVX promise that this is one access.
        inc %r10d
        movups (%rsi), %xmm0
        movups %xmm0, (%rdi)
        movups -16(%rsp), %xmm0
        jmp touched

function FillOnce
        mov %rsi, %rax
        mov %rdx, %rcx
        shr $3, %rcx
        jz 1f
        rep stosq
1:      test $7, %dl
        jz touched
        mov %al, (%rdi)
        shr $8, %rax
        inc %rdi
        dec %edx
        jmp 1b

function AtomicAdd
        by_size add_to
        jmp touch_end

function AtomicExchange
        by_size exchange
        jmp touch_end

function AtomicCompareExchange
        mov %rcx, %r8
        by_size compare_exchange
        mov 0(%rsi), %rax
        mov 8(%rsi), %rdx
        mov 0(%r8), %rbx
        mov 8(%r8), %rcx
        lock cmpxchg16b (%rdi)
        mov %rax, 0(%rsi)
        mov %rdx, 8(%rsi)
        mov %r11, %rbx
touched:
        mov $1, %eax
        ret

touch_end:
        mov %r11, %rbx
        test %r10d, %r10d
        jz 1f
        movups -16(%rsp), %xmm0
1:      xor %eax, %eax
        ret

        .section .note.GNU-stack, "", @progbits
