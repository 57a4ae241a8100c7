// A loop that makes no system call waits for a handler.

#include <time.h>

#include "tests/guests/guest.h"

static volatile sig_atomic_t rang;
static struct timespec rang_at;

HANDLER(Ring) {
  CHECK(clock_gettime(CLOCK_MONOTONIC, &rang_at) == 0);
  rang = 1;
}

int main(void) {
  Handle(SIGALRM, Ring, 0);
  for (int round = 0; round < 3; ++round) {
    rang = 0;
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 10000}}, NULL) == 0);
    while (!rang) continue;
    printf("at %ld\n", rang_at.tv_nsec);
  }

  // A fatal signal ends even a loop whose state never repeats.
  const pid_t child = Fork();
  if (child == 0) {
    signal(SIGALRM, SIG_DFL);
    AlarmEvery(10000);
    for (volatile uint64_t count = 0;; ++count) continue;
  }
  CHECK(Reap(child) == 128 + SIGALRM);
  return Done();
}
