// Threads race outside, all enter the gate, and wait there for locks that others hold outside.

#include "tests/partial/guests/gates.h"

enum { kThreads = 3, kRounds = 25 };
enum Job { kLock, kSpin, kCreate };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t guarded;
static volatile uint64_t racy;
static volatile int spinning;
static __thread int own_rounds;

static void* BornInside(void* argument) {
  Inside(2);
  Show(racy);
  return argument;
}

SEPARATE void Gate(enum Job job) {
  pthread_t thread;
  void* result = NULL;
  switch (job) {
    case kLock:
      pthread_mutex_lock(&mutex);
      Show(++guarded + racy + ++own_rounds);
      pthread_mutex_unlock(&mutex);
      if (own_rounds == kRounds) Inside(1);
      break;
    case kSpin:
      for (spinning = 1; spinning == 1;) continue;
      Show(spinning);
      break;
    case kCreate:
      CHECK(pthread_create(&thread, NULL, BornInside, &mutex) == 0);
      CHECK(pthread_join(thread, &result) == 0 && result == &mutex);
  }
}

static void* Work(void* unused) {
  for (int round = 0; round < kRounds; ++round) {
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 20000; ++i) racy += i;
    ++guarded;
    if (round % 4 == 0) usleep(200);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 20000; ++i) racy += i;
    Gate(kLock);
  }
  Outside();
  return unused;
}

static void* EndSpin(void* unused) {
  while (spinning != 1) ++racy;
  spinning = 2;
  return unused;
}

int main(void) {
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) CHECK(pthread_create(&threads[i], NULL, Work, NULL) == 0);
  for (int i = 0; i < kThreads; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(guarded == 2 * kThreads * kRounds);

  CHECK(pthread_create(&threads[0], NULL, EndSpin, NULL) == 0);
  Gate(kSpin);
  CHECK(pthread_join(threads[0], NULL) == 0);
  Gate(kCreate);
  return Done();
}
