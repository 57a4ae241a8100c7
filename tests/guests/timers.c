// POSIX timers that carry a pointer to a signal or to a thread, and a timerfd.

#include <semaphore.h>
#include <sys/timerfd.h>
#include <time.h>

#include "tests/guests/guest.h"

static sem_t fired;
static const struct itimerspec kOnce = {{0, 0}, {0, 1000000}};

static void Post(union sigval value) { CHECK(value.sival_ptr == &fired && sem_post(&fired) == 0); }

int main(void) {
  const sigset_t set = Mask(SIG_BLOCK, SIGUSR1);
  struct sigevent event;
  LeaveResidue(&event, sizeof event);
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGUSR1;
  event.sigev_value.sival_ptr = &fired;
  timer_t timer;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &kOnce, NULL) == 0);
  siginfo_t* info = GUARDED(siginfo_t);
  CHECK(sigwaitinfo(&set, info) == SIGUSR1 && info->si_code == SI_TIMER);
  CHECK(info->si_value.sival_ptr == &fired && timer_delete(timer) == 0);

  CHECK(sem_init(&fired, 0, 0) == 0);
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = Post;
  event.sigev_notify_attributes = NULL;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &kOnce, NULL) == 0 && sem_wait(&fired) == 0);

  const int fd = timerfd_create(CLOCK_MONOTONIC, 0);
  const struct itimerspec often = {{0, 10000}, {0, 10000}};
  uint64_t* ticks = GUARDED(uint64_t);
  struct itimerspec* left = GUARDED(struct itimerspec);
  CHECK(timerfd_settime(fd, 0, &often, NULL) == 0 && read(fd, ticks, 8) == 8 && *ticks > 0);
  CHECK(timerfd_gettime(fd, left) == 0 && left->it_interval.tv_nsec == 10000);

  printf("%lu ticks, next in %ld ns\n", *ticks, left->it_value.tv_nsec);
  return Done();
}
