// Thousands of short threads, some of them alive together.

#include "tests/guests/guest.h"

enum { kRounds = 40, kTogether = 50 };

static pthread_barrier_t all_started;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t order;
static int ended;

static void* Arrive(void* index) {
  pthread_barrier_wait(&all_started);
  pthread_mutex_lock(&mutex);
  order = order * 31 + (uintptr_t)index;
  ++ended;
  pthread_mutex_unlock(&mutex);
  return index;
}

int main(void) {
  CHECK(pthread_barrier_init(&all_started, NULL, kTogether) == 0);
  for (int round = 0; round < kRounds; ++round) {
    pthread_t threads[kTogether];
    for (uintptr_t i = 0; i < kTogether; ++i) threads[i] = StartThread(Arrive, (void*)i);
    for (uintptr_t i = 0; i < kTogether; ++i) CHECK(Join(threads[i]) == (void*)i);
  }
  CHECK(ended == kRounds * kTogether);
  printf("order %lx\n", order);
  return Done();
}
