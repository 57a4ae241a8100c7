// Four threads that compute for a few microseconds, and then add to a total under one mutex.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { kThreads = 4, kRounds = 200000, kSteps = 3000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t total;

static void* Work(void* seed) {
  volatile uint64_t value = (uintptr_t)seed;
  for (int round = 0; round < kRounds; ++round) {
    for (int step = 0; step < kSteps; ++step) value = value * 2862933555777941757U + 3;
    pthread_mutex_lock(&mutex);
    total = total * 33 + value;
    pthread_mutex_unlock(&mutex);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[kThreads];
  for (uintptr_t i = 0; i < kThreads; ++i) {
    if (pthread_create(&threads[i], NULL, Work, (void*)i) != 0) return 1;
  }
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  // It depends on the order of the turns, so the variants have to agree on that.
  printf("%lx\n", total);
  return 0;
}
