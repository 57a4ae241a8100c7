// Signalling and awaiting a child through its descriptor.

#include <poll.h>
#include <sys/resource.h>

#include "tests/guests/guest.h"

int main(void) {
  const pid_t child = Fork();
  if (child == 0) return pause();

  const int fd = (int)syscall(SYS_pidfd_open, child, 0);
  struct pollfd ended = {fd, POLLIN, 0};
  siginfo_t* info = GUARDED(siginfo_t);
  CHECK(fd >= 0 && poll(&ended, 1, 0) == 0);
  CHECK(waitid(P_PIDFD, fd, info, WEXITED | WNOHANG) == 0 && info->si_pid == 0);

  CHECK(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0) == 0 && poll(&ended, 1, -1) == 1);
  CHECK(waitid(P_PIDFD, fd, info, WEXITED | WNOWAIT) == 0);
  CHECK(info->si_pid == child && info->si_code == CLD_KILLED && info->si_status == SIGTERM);

  int* status = GUARDED(int);
  struct rusage* usage = GUARDED(struct rusage);
  CHECK(wait4(child, status, 0, usage) == child && WTERMSIG(*status) == SIGTERM);
  CHECK_FAILS(syscall(SYS_pidfd_send_signal, fd, 0, NULL, 0), ESRCH);

  printf("child %d had %ld faults\n", child, usage->ru_minflt);
  return Done();
}
