// Mutexes of every type, taken in every way.

#include "tests/threads/workers.h"

static pthread_mutex_t mutex;
static Ledger ledger;
static int type;

static int Attempt(Worker* self) {
  struct timespec deadline;
  switch (Roll(self, 4)) {
    case 0:
      return pthread_mutex_trylock(&mutex);
    case 1:
      deadline = In(CLOCK_REALTIME, 20);
      return pthread_mutex_timedlock(&mutex, &deadline);
    case 2:
      deadline = In(CLOCK_MONOTONIC, 20);
      return pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &deadline);
    default:
      return pthread_mutex_lock(&mutex);
  }
}

ROUND(Lock) {
  const int error = Attempt(self);
  CHECK(error == 0 || error == EBUSY || error == ETIMEDOUT);
  Note(self, error);
  if (error != 0) CHECK(pthread_mutex_lock(&mutex) == 0);
  if (type == PTHREAD_MUTEX_RECURSIVE) {
    CHECK(Attempt(self) == 0 && pthread_mutex_unlock(&mutex) == 0);
  } else if (type == PTHREAD_MUTEX_ERRORCHECK) {
    CHECK(pthread_mutex_lock(&mutex) == EDEADLK);
  } else {
    CHECK(pthread_mutex_trylock(&mutex) != 0);
  }
  Enter(&ledger, self);
  CHECK(pthread_mutex_unlock(&mutex) == 0);
  if (type == PTHREAD_MUTEX_ERRORCHECK) CHECK(pthread_mutex_unlock(&mutex) == EPERM);
}

static void* Abandon(void* worker) {
  const int error = pthread_mutex_lock(&mutex);
  Note(worker, error);
  CHECK(error == 0 || (error == EOWNERDEAD && pthread_mutex_consistent(&mutex) == 0));
  Enter(&ledger, worker);
  return NULL;
}

ROUND(Inherit) { Join(StartThread(Abandon, self)); }

static void Prepare(int new_type, int robustness) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type = new_type);
  pthread_mutexattr_setrobust(&attributes, robustness);
  CHECK(pthread_mutex_init(&mutex, &attributes) == 0);
}

static void Try(const char* name, int new_type, int robustness) {
  Prepare(new_type, robustness);
  RunOnLedger(name, Lock, 200, &ledger);
  CHECK(pthread_mutex_destroy(&mutex) == 0);
}

int main(void) {
  Try("normal", PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED);
  Try("recursive", PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED);
  Try("errorcheck", PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED);
  Try("adaptive", PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_MUTEX_STALLED);
  Try("robust", PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
  Try("robust, recursive", PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ROBUST);
  Prepare(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
  RunOnLedger("abandoned", Inherit, 4, &ledger);
  return Done();
}
