// call_site libc|short|generated COUNT: makes a relaxed call from libc, after short instructions
// as Go does, or from code made at run time.

#include "tests/guests/guest.h"

// Without unwind information, and with the padding of Go's linker.
pid_t CallAfterShort(long number);
__asm__(
    ".pushsection .text\n"
    ".fill 64, 1, 0xcc\n"
    ".balign 32, 0xcc\n"
    "CallAfterShort: mov %rsi, %r10; mov %rcx, %rsi; mov %rdi, %rax; syscall; ret\n"
    ".balign 32, 0xcc\n"
    "ret\n"
    ".popsection");

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const pid_t parent = getppid();
  if (strcmp(argv[1], "libc") == 0) {
    for (int left = atoi(argv[2]); left > 0; --left) CHECK(getppid() == parent);
    return Done();
  }
  if (strcmp(argv[1], "short") == 0) {
    for (int left = atoi(argv[2]); left > 0; --left) CHECK(CallAfterShort(SYS_getppid) == parent);
    return Done();
  }

  // mov $SYS_getppid, %eax; syscall; ret
  const unsigned char code[] = {0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05, 0xc3};
  void* page = MapAnonymous(kPage, MAP_PRIVATE);
  CHECK(mprotect(page, kPage, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  for (int left = atoi(argv[2]); left > 0; --left) {
    // Written anew each time, so that no patch can lead this instruction to the agent.
    memcpy(page, code, sizeof code);
    CHECK(((pid_t(*)(void))page)() == parent);
  }
  return Done();
}
