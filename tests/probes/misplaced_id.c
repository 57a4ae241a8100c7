// misplaced_id parent|child: has `clone` store the child's id at another place in each variant.

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/guests/guest.h"

enum { kWindows = 1 << 11 };
static int places[kWindows];

int main(int argc, char** argv) {
  CHECK(argc == 2);
  int* place = &places[((uintptr_t)&main >> 36) % kWindows];
  const int flag = strcmp(argv[1], "parent") == 0 ? CLONE_PARENT_SETTID : CLONE_CHILD_SETTID;
  if (syscall(SYS_clone, flag | SIGCHLD, 0, place, place, 0) == 0) _exit(0);
  CHECK(wait(NULL) > 0);
  return 0;
}
