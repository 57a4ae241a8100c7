// A thread other than the first replaces the program, while the others wait or run.

#include <sched.h>

#include "tests/guests/guest.h"

HANDLER(Nothing) {}

static void* Yield(void* unused) {
  while (sched_yield() == 0) continue;
  return unused;
}

static void* Exec(void* program) {
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  Mask(SIG_BLOCK, SIGHUP);
  execl(program, program, pid, NULL);
  CHECK(!"exec succeeds");
  return NULL;
}

static int AfterExec(pid_t pid) {
  CHECK(getpid() == pid && gettid() == pid && IsBlocked(SIGHUP));
  CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
  Expect(3, "kept");
  CHECK_FAILS(fcntl(4, F_GETFD), EBADF);
  printf("still %d\n", pid);
  return Done();
}

int main(int argc, char** argv) {
  if (argc == 2) return AfterExec(atoi(argv[1]));
  CHECK(FileWith("file", "kept") == 3 && open("file", O_RDONLY | O_CLOEXEC) == 4);
  Handle(SIGUSR1, Nothing, 0);
  signal(SIGUSR2, SIG_IGN);
  StartThread(Yield, NULL);
  Join(StartThread(Exec, argv[0]));
  return 1;
}
