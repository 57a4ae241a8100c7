// Priority-inheriting mutexes exclude, time out, and tell of an owner's death.

#include <time.h>

#include "tests/guests/guest.h"

enum { kThreads = 3, kRounds = 40 };

static pthread_mutex_t mutex;
static char order[kThreads * kRounds];
static int taken;

static void* Contend(void* name) {
  for (int i = 0; i < kRounds; ++i) {
    CHECK(pthread_mutex_lock(&mutex) == 0);
    const int place = taken;
    sched_yield();
    order[place] = *(char*)name;
    taken = place + 1;
    CHECK(pthread_mutex_unlock(&mutex) == 0);
  }
  return NULL;
}

static void* GiveUp(void* unused) {
  struct timespec deadline;
  CHECK(clock_gettime(CLOCK_REALTIME, &deadline) == 0);
  CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
  CHECK(pthread_mutex_timedlock(&mutex, &deadline) == ETIMEDOUT);
  return unused;
}

static void* DieOwning(void* unused) {
  CHECK(pthread_mutex_lock(&mutex) == 0);
  return unused;
}

int main(void) {
  pthread_mutexattr_t kind;
  CHECK(pthread_mutexattr_init(&kind) == 0);
  CHECK(pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT) == 0);
  CHECK(pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST) == 0);
  CHECK(pthread_mutex_init(&mutex, &kind) == 0);

  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) threads[i] = StartThread(Contend, &"abc"[i]);
  for (int i = 0; i < kThreads; ++i) Join(threads[i]);
  CHECK(taken == kThreads * kRounds);

  CHECK(pthread_mutex_lock(&mutex) == 0);
  Join(StartThread(GiveUp, NULL));
  CHECK(pthread_mutex_unlock(&mutex) == 0);
  Join(StartThread(DieOwning, NULL));
  CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD);
  printf("%.*s\n", taken, order);
  return Done();
}
