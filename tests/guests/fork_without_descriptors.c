// A process that has used up its descriptors lives on after fork, which may fail for now.

#include <sys/resource.h>

#include "tests/guests/guest.h"

enum { kLimit = 32 };

int main(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){kLimit, kLimit}) == 0);
  while (dup(STDOUT_FILENO) >= 0) continue;
  for (int spare = 0; spare <= 2; ++spare) {
    const pid_t child = fork();
    if (child == 0) _exit(7);
    CHECK(child > 0 ? Reap(child) == 7 : errno == EAGAIN && spare < 2);
    CHECK(close(kLimit / 2 + spare) == 0);
  }
  printf("next descriptor %d\n", dup(STDOUT_FILENO));
  return Done();
}
