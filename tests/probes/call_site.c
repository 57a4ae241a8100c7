// call_site libc|generated COUNT: makes a relaxed call from libc, or from code made at run time.

#include "tests/guests/guest.h"

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const pid_t parent = getppid();
  if (strcmp(argv[1], "libc") == 0) {
    for (int left = atoi(argv[2]); left > 0; --left) CHECK(getppid() == parent);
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
