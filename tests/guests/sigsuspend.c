// Calls that unblock a signal only while they wait lose none, and restore the mask.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "tests/guests/guest.h"

enum { kRounds = 40 };

static volatile int received;

HANDLER(Count) { ++received; }

static int Await(int way) {
  sigset_t none;
  sigemptyset(&none);
  struct epoll_event event;
  switch (way) {
    case 0:
      return sigsuspend(&none);
    case 1:
      return ppoll(NULL, 0, NULL, &none);
    case 2:
      return pselect(0, NULL, NULL, NULL, NULL, &none);
    default:
      return epoll_pwait(epoll_create1(0), &event, 1, -1, &none);
  }
}

int main(void) {
  Handle(SIGUSR1, Count, SA_RESTART);
  const sigset_t set = Mask(SIG_BLOCK, SIGUSR1);
  const pid_t child = Fork();
  const pid_t peer = child == 0 ? getppid() : child;
  for (int round = 0; round < kRounds; ++round) {
    if (child != 0) CHECK(kill(peer, SIGUSR1) == 0);
    CHECK_FAILS(Await(round % 4), EINTR);
    CHECK(received == round + 1 && IsBlocked(SIGUSR1));
    if (child == 0) CHECK(kill(peer, SIGUSR1) == 0);
  }
  if (child == 0) return 0;
  CHECK(Reap(child) == 0);
  CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}), EAGAIN);
  printf("with %d\n", child);
  return Done();
}
