// Condition variables, semaphores and barriers, with their try and timed forms.

#include <semaphore.h>

#include "tests/threads/workers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
static bool busy;
static sem_t semaphore;
static pthread_barrier_t barrier;
static Ledger ledger;

static int AwaitCondition(Worker* self) {
  const struct timespec real = In(CLOCK_REALTIME, 30);
  const struct timespec steady = In(CLOCK_MONOTONIC, 30);
  switch (Roll(self, 3)) {
    case 0:
      return pthread_cond_timedwait(&freed, &mutex, &real);
    case 1:
      return pthread_cond_clockwait(&freed, &mutex, CLOCK_MONOTONIC, &steady);
    default:
      return pthread_cond_wait(&freed, &mutex);
  }
}

ROUND(WithCondition) {
  pthread_mutex_lock(&mutex);
  while (busy) Note(self, 1 + AwaitCondition(self));
  busy = true;
  pthread_mutex_unlock(&mutex);
  Enter(&ledger, self);
  pthread_mutex_lock(&mutex);
  busy = false;
  pthread_mutex_unlock(&mutex);
  CHECK((Roll(self, 2) ? pthread_cond_signal : pthread_cond_broadcast)(&freed) == 0);
}

static int AwaitSemaphore(Worker* self) {
  const struct timespec real = In(CLOCK_REALTIME, 30);
  const struct timespec steady = In(CLOCK_MONOTONIC, 30);
  switch (Roll(self, 4)) {
    case 0:
      return sem_trywait(&semaphore);
    case 1:
      return sem_timedwait(&semaphore, &real);
    case 2:
      return sem_clockwait(&semaphore, CLOCK_MONOTONIC, &steady);
    default:
      return sem_wait(&semaphore);
  }
}

ROUND(WithSemaphore) {
  int value;
  CHECK(sem_getvalue(&semaphore, &value) == 0);
  Note(self, value);
  while (AwaitSemaphore(self) != 0) {
    CHECK(errno == EAGAIN || errno == ETIMEDOUT);
    Note(self, errno);
  }
  Enter(&ledger, self);
  CHECK(sem_post(&semaphore) == 0);
}

ROUND(WithBarrier) {
  if (pthread_barrier_wait(&barrier) != 0) {  // In one of the threads.
    for (int i = 0; i < kWorkers; ++i) Enter(&ledger, self);
  }
  pthread_barrier_wait(&barrier);
  Note(self, ledger.trail);
}

int main(void) {
  CHECK(sem_init(&semaphore, 0, 1) == 0 && pthread_barrier_init(&barrier, NULL, kWorkers) == 0);
  RunOnLedger("condition", WithCondition, 200, &ledger);
  RunOnLedger("semaphore", WithSemaphore, 200, &ledger);
  RunOnLedger("barrier", WithBarrier, 50, &ledger);
  return Done();
}
