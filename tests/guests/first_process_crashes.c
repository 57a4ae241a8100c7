// The first process of a PID namespace ignores most signals, but not a fault of its own.

#include <sched.h>
#include <sys/resource.h>

#include "tests/guests/guest.h"

int main(void) {
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  CHECK(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
  const pid_t child = Fork();
  if (child == 0) {
    CHECK(getpid() == 1 && raise(SIGTERM) == 0);
    volatile char* page = MapAnonymous(kPage, MAP_PRIVATE);
    CHECK(mprotect((void*)page, kPage, PROT_NONE) == 0);
    _exit(*page);
  }
  const int status = Reap(child);
  printf("%d\n", status);
  CHECK(status == 128 + SIGSEGV);
  return Done();
}
