// Ignored signals neither end a wait nor make its timeout start over, though a tracer sees them.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <time.h>

#include "tests/guests/guest.h"

static const struct timespec kWait = {0, 50000000};

// Ends by itself only if the waits below do not, and then makes the pipe readable.
static int Pester(int done) {
  for (int i = 0; i < 10000; ++i) {
    CHECK(kill(getppid(), i % 2 ? SIGUSR1 : SIGWINCH) == 0);
    usleep(2000);
  }
  Put(done, "!");
  return 1;
}

int main(void) {
  int done[2];
  CHECK(pipe(done) == 0 && signal(SIGUSR1, SIG_IGN) != SIG_ERR);
  const int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, done[0], &event) == 0);
  const sigset_t never = Mask(SIG_BLOCK, SIGUSR2);
  const int set = semget(IPC_PRIVATE, 1, 0600);
  const pid_t child = Fork();
  if (child == 0) return Pester(done[1]);

  CHECK(epoll_wait(epoll, &event, 1, 50) == 0);
  CHECK(epoll_pwait2(epoll, &event, 1, &kWait, NULL) == 0);
  CHECK_FAILS(sigtimedwait(&never, NULL, &kWait), EAGAIN);
  CHECK_FAILS(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &kWait), EAGAIN);
  CHECK(nanosleep(&kWait, NULL) == 0);
  struct pollfd ended = {done[0], POLLIN, -1};
  CHECK(poll(&ended, 1, 50) == 0 && ended.revents == 0);

  CHECK(semctl(set, 0, IPC_RMID) == 0 && kill(child, SIGKILL) == 0 && Reap(child) == 128 + SIGKILL);
  printf("child %d\n", child);
  return Done();
}
