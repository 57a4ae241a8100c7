// process_vm_readv and process_vm_writev within one process, as unwinders use them to read memory
// that may not be there.

#include <sched.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

static int Leave(void* unused) { return unused == NULL ? 7 : 0; }

int main(void) {
  int (*volatile original)(void) = Done;
  int (*copy)(void) = NULL;
  struct iovec here = {(void*)&copy, sizeof copy};
  struct iovec there = {(void*)&original, sizeof original};
  CHECK(process_vm_readv(getpid(), &here, 1, &there, 1, 0) == sizeof copy && copy == Done);

  char* pages = MapAnonymous(2 * kPage, MAP_PRIVATE);
  CHECK(munmap(pages + kPage, kPage) == 0);
  here = (struct iovec){"abcdef", 6};
  there = (struct iovec){pages + kPage - 4, 6};
  CHECK(process_vm_writev(gettid(), &here, 1, &there, 1, 0) == 4);
  printf("%.4s\n", pages + kPage - 4);
  there.iov_base = pages + kPage;
  CHECK_FAILS(process_vm_writev(getpid(), &here, 1, &there, 1, 0), EFAULT);

  // Such code also starts helpers that no debugger should see.
  fflush(stdout);
  CHECK(Reap(clone(Leave, pages + kPage, CLONE_UNTRACED | SIGCHLD, NULL)) == 7);
  return copy();
}
