// A system call changes rax, rcx and r11 and nothing else, also once its site has been patched.

#include "tests/guests/guest.h"

// Fills the registers, the carry flag and both ends of the red zone with `value`, and calls getpid.
// Returns the number of places that changed.
long CountClobbered(long value);
__asm__(
    ".globl CountClobbered\n"
    "CountClobbered:\n"
    ".irp r, rbx, rbp, r12, r13, r14, r15, rdi\n push %\\r\n .endr\n"
    ".irp r, rbx, rbp, rdx, rsi, r8, r9, r10, r12, r13, r14, r15\n mov %rdi, %\\r\n .endr\n"
    ".irp r, xmm0, xmm1, xmm7, xmm15\n movq %rdi, %\\r\n .endr\n"
    "mov %rdi, -8(%rsp)\n"
    "mov %rdi, -128(%rsp)\n"
    "stc\n"
    "mov $39, %eax\n"
    "syscall\n"
    "mov $0, %eax\n"
    "setnc %al\n"
    ".macro count_if_changed place\n"
    "  cmp (%rsp), \\place\n je 1f\n inc %eax\n 1:\n"
    ".endm\n"
    ".irp r, rbx, rbp, rdx, rsi, rdi, r8, r9, r10, r12, r13, r14, r15\n"
    "  count_if_changed %\\r\n"
    ".endr\n"
    ".irp place, %xmm0, %xmm1, %xmm7, %xmm15, -8(%rsp), -128(%rsp)\n"
    "  movq \\place, %rcx\n count_if_changed %rcx\n"
    ".endr\n"
    ".irp r, rdi, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
    "ret\n");

int main(void) {
  const long pid = getpid();
  for (long i = 1; i <= 1000; ++i) CHECK(CountClobbered(i * pid * 0x100000001) == 0);
  printf("process %ld\n", pid);
  return Done();
}
