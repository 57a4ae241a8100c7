// Threads update the same words with no lock, so the result depends on the exact schedule.

#include <sched.h>

#include "tests/guests/guest.h"

enum { kThreads = 4, kRounds = 300 };

static volatile uint64_t mixed;
static volatile uint64_t lossy;
static _Atomic uint64_t exact;

static void* Race(void* index) {
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t before = lossy;
    for (int i = 0; i < 1000; ++i) mixed = mixed * 31 + (uintptr_t)index;
    free(malloc(1 + mixed % 5000));
    if (mixed % 3 == 0) sched_yield();
    lossy = before + 1;
    ++exact;
  }
  return NULL;
}

int main(void) {
  pthread_t threads[kThreads];
  for (uintptr_t i = 0; i < kThreads; ++i) threads[i] = StartThread(Race, (void*)(i + 1));
  for (int i = 0; i < kThreads; ++i) Join(threads[i]);
  CHECK(exact == kThreads * kRounds && lossy <= exact);
  printf("mixed %lx, %lu updates kept\n", mixed, lossy);
  return Done();
}
