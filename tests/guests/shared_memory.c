// Processes race, wait and read into anonymous memory that they share.

#include <sched.h>
#include <semaphore.h>

#include "tests/guests/guest.h"

enum { kChildren = 3, kRounds = 200 };

struct Shared {
  volatile uint64_t mixed;
  _Atomic int rounds;
  sem_t finished;
  unsigned char noise[kChildren][8];
};

static int Race(struct Shared* shared, int index) {
  const int random = open("/dev/urandom", O_RDONLY);
  for (int round = 0; round < kRounds; ++round) {
    // The others see what the kernel writes here at the same moment in every variant.
    CHECK(read(random, shared->noise[index], 8) == 8);
    shared->mixed = shared->mixed * 31 + Hash(shared->noise, sizeof shared->noise);
    ++shared->rounds;
    sched_yield();
  }
  return sem_post(&shared->finished);
}

int main(void) {
  struct Shared* shared = MapAnonymous(sizeof *shared, MAP_SHARED);
  CHECK(sem_init(&shared->finished, 1, 0) == 0);
  pid_t children[kChildren];
  for (int i = 0; i < kChildren; ++i) {
    children[i] = Fork();
    if (children[i] == 0) return Race(shared, i);
  }
  for (int i = 0; i < kChildren; ++i) CHECK(sem_wait(&shared->finished) == 0);
  CHECK(shared->rounds == kChildren * kRounds);
  for (int i = 0; i < kChildren; ++i) CHECK(Reap(children[i]) == 0);
  printf("mixed %lx\n", shared->mixed);
  return Done();
}
