// Blocked signals stay pending, and are read from a descriptor.

#include <poll.h>
#include <sys/signalfd.h>

#include "tests/guests/guest.h"

int main(void) {
  sigset_t set = Mask(SIG_BLOCK, SIGCHLD);
  Mask(SIG_BLOCK, SIGUSR1);
  sigaddset(&set, SIGUSR1);
  const int fd = signalfd(-1, &set, 0);
  struct signalfd_siginfo* info = GUARDED(struct signalfd_siginfo);

  sigset_t pending;
  CHECK(sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 77}) == 0);
  CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
  CHECK(read(fd, info, sizeof *info) == sizeof *info);
  CHECK(info->ssi_signo == SIGUSR1 && info->ssi_int == 77);
  CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGUSR1));

  const pid_t child = Fork();
  if (child == 0) return 9;
  CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) == 1);
  CHECK(read(fd, info, sizeof *info) == sizeof *info && info->ssi_signo == SIGCHLD);
  CHECK((pid_t)info->ssi_pid == child && info->ssi_status == 9 && Reap(child) == 9);

  printf("child %u\n", info->ssi_pid);
  return Done();
}
