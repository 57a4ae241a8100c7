// Threads wait for each other in loops that make no system call.

#include "tests/guests/guest.h"

enum { kRounds = 5 };

static _Atomic int turn;
static pthread_spinlock_t lock;

static void Alternate(int parity) {
  for (int next = parity; next < 2 * kRounds; next += 2) {
    while (turn != next) __builtin_ia32_pause();
    turn = next + 1;
  }
}

static void* Partner(void* unused) {
  Alternate(1);
  CHECK(pthread_spin_lock(&lock) == 0);
  printf("thread %d\n", gettid());
  return unused;
}

int main(void) {
  CHECK(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE) == 0 && pthread_spin_lock(&lock) == 0);
  const pthread_t partner = StartThread(Partner, NULL);
  Alternate(0);
  while (turn != 2 * kRounds) continue;
  CHECK(pthread_spin_unlock(&lock) == 0);
  Join(partner);
  return Done();
}
