// Loops that count while they wait, for a thread and for a signal, and make no system call.

#include "tests/guests/guest.h"

static _Atomic bool released;
static volatile uint64_t rounds;

static void* Release(void* unused) {
  usleep(1000);
  released = true;
  return unused;
}

HANDLER(Ring) { released = true; }

int main(void) {
  pthread_t partner = StartThread(Release, NULL);
  while (!released) ++rounds;
  Join(partner);

  released = false;
  partner = StartThread(Release, NULL);
  uint64_t mixed = 1;
  while (!released) {
    for (volatile int i = 0; i < 100000; ++i) mixed = mixed * 6364136223846793005 + 1;
  }
  Join(partner);

  released = false;
  Handle(SIGALRM, Ring, 0);
  AlarmEvery(2000);
  double sum = 0;
  while (!released) sum += 0.5;
  AlarmEvery(0);
  printf("%lu rounds, %lx, %.1f\n", rounds, mixed, sum);
  return Done();
}
