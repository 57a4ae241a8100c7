// The ids and the descriptor that clone3 stores are the leader's in every variant.

#include <linux/sched.h>
#include <poll.h>

#include "tests/guests/guest.h"

int main(void) {
  static pid_t seen_by_child;
  pid_t* seen_by_parent = GUARDED(pid_t);
  int* pidfd = GUARDED(int);
  struct clone_args arguments = {
      .flags = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_PIDFD,
      .pidfd = (uintptr_t)pidfd,
      .child_tid = (uintptr_t)&seen_by_child,
      .parent_tid = (uintptr_t)seen_by_parent,
      .exit_signal = SIGCHLD,
  };
  CHECK_FAILS(syscall(SYS_clone3, &arguments, 8), EINVAL);
  CHECK_FAILS(syscall(SYS_clone3, NULL, sizeof arguments), EFAULT);

  const pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
  if (child == 0) _exit(seen_by_child == getpid() ? 6 : 1);
  CHECK(child > 0 && *seen_by_parent == child && seen_by_child == 0);
  struct pollfd ended = {*pidfd, POLLIN, 0};
  CHECK(poll(&ended, 1, -1) == 1 && ended.revents == POLLIN && Reap(child) == 6);

  printf("child %d, descriptor %d\n", child, *pidfd);
  return Done();
}
