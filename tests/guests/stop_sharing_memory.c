// A stopped process must not hold up another with which it shares memory.

#include "tests/guests/guest.h"

static void StopAndContinue(pid_t child, const volatile long* counter) {
  int status;
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  const long seen = *counter;
  CHECK(usleep(2000) == 0 && *counter == seen);
  printf("stopped at %ld\n", seen);
  CHECK(kill(child, SIGCONT) == 0);
  while (*counter == seen) usleep(100);
}

int main(void) {
  volatile long* counter = MapAnonymous(kPage, MAP_SHARED);
  const pid_t child = Fork();
  if (child == 0) {
    raise(SIGSTOP);
    for (;;) *counter += getppid() > 0;
  }
  StopAndContinue(child, counter);
  for (int round = 0; round < 5; ++round) {
    CHECK(kill(child, SIGSTOP) == 0);
    StopAndContinue(child, counter);
  }
  CHECK(kill(child, SIGSTOP) == 0 && kill(child, SIGKILL) == 0 && Reap(child) == 128 + SIGKILL);

  // This one is stopped before its first instruction.
  const pid_t newborn = Fork();
  if (newborn == 0) return pause();
  CHECK(kill(newborn, SIGSTOP) == 0 && usleep(2000) == 0);
  CHECK(kill(newborn, SIGKILL) == 0 && Reap(newborn) == 128 + SIGKILL);
  return Done();
}
