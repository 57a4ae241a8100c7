// Threads start, end, detach, are cancelled and are joined, all at once. Stacks get reused.

#include <semaphore.h>

#include "tests/threads/workers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_key_t key;
static sem_t finished[kWorkers + 1];
static Ledger ledger;

static void EnterLocked(void* worker) {
  pthread_mutex_lock(&mutex);
  Enter(&ledger, worker);
  pthread_mutex_unlock(&mutex);
}

// The key's destructor does the work.
static void* Leave(void* worker) {
  CHECK(pthread_setspecific(key, worker) == 0);
  if (Roll(worker, 2) == 0) pthread_exit(worker);
  return worker;
}

ROUND(Joins) {
  const pthread_t thread = StartThread(Leave, self);
  void* result;
  uint64_t attempts = 0;
  for (int error = EBUSY; error != 0; ++attempts) {
    const struct timespec deadline = In(CLOCK_REALTIME, 300);
    error = attempts % 2 == 0 ? pthread_tryjoin_np(thread, &result)
                              : pthread_timedjoin_np(thread, &result, &deadline);
    CHECK(error == 0 || error == EBUSY || error == ETIMEDOUT);
  }
  CHECK(result == self);
  Note(self, attempts);
}

static void* Report(void* worker) {
  EnterLocked(worker);
  sem_post(&finished[((Worker*)worker)->id]);
  return NULL;
}

ROUND(Detaches) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  const bool from_start = Roll(self, 2);
  if (from_start) pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  CHECK(pthread_create(&thread, &attributes, Report, self) == 0);
  if (!from_start) CHECK(pthread_detach(thread) == 0);
  CHECK(sem_wait(&finished[self->id]) == 0);
}

static void EnterAndUnlock(void* worker) {
  Enter(&ledger, worker);
  pthread_mutex_unlock(&mutex);
}

static void* WaitForEver(void* worker) {
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(EnterAndUnlock, worker);
  sem_post(&finished[((Worker*)worker)->id]);
  while (pthread_cond_wait(&never, &mutex) == 0) {
  }
  pthread_cleanup_pop(true);
  return NULL;
}

static void* SleepForEver(void* worker) {
  CHECK(pthread_setspecific(key, worker) == 0);
  sem_post(&finished[((Worker*)worker)->id]);
  while (pause() != 0) {
  }
  return NULL;
}

ROUND(Cancels) {
  const pthread_t thread = StartThread(Roll(self, 2) ? WaitForEver : SleepForEver, self);
  CHECK(sem_wait(&finished[self->id]) == 0);
  CHECK(pthread_cancel(thread) == 0 && Join(thread) == PTHREAD_CANCELED);
}

int main(void) {
  CHECK(pthread_key_create(&key, EnterLocked) == 0);
  for (int i = 0; i <= kWorkers; ++i) CHECK(sem_init(&finished[i], 0, 0) == 0);
  RunOnLedger("join", Joins, 8, &ledger);
  RunOnLedger("detach", Detaches, 8, &ledger);
  RunOnLedger("cancel", Cancels, 8, &ledger);
  return Done();
}
