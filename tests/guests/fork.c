// Children have their own memory and the ids that their parent saw, and may outlive it.

#include <sys/prctl.h>

#include "tests/guests/guest.h"

static volatile int value = 1;

int main(void) {
  const pid_t parent = getpid();
  int ids[2];
  CHECK(pipe(ids) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  const pid_t child = Fork();
  if (child == 0) {
    value = 2;
    int alive[2];
    CHECK(getppid() == parent && pipe(alive) == 0);
    const pid_t grandchild = Fork();
    if (grandchild == 0) {
      char byte;
      CHECK(close(alive[1]) == 0 && read(alive[0], &byte, 1) == 0 && setsid() == getpid());
      // glibc addresses this with the thread id that the kernel stored during the fork.
      raise(SIGUSR1);
    }
    CHECK(write(ids[1], &grandchild, sizeof grandchild) == sizeof grandchild);
    return 40 + value;
  }

  pid_t grandchild;
  CHECK(read(ids[0], &grandchild, sizeof grandchild) == sizeof grandchild);
  CHECK(Reap(child) == 42 && value == 1);
  CHECK(Reap(grandchild) == 128 + SIGUSR1);
  CHECK_FAILS(wait(NULL), ECHILD);
  printf("%d, %d and %d\n", parent, child, grandchild);
  return Done();
}
