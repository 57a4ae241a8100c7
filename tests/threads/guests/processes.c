// Forked processes share locks and atomics. One is killed while it holds a robust mutex.

#include <semaphore.h>

#include "tests/threads/workers.h"

enum { kRounds = 200 };

typedef struct {
  pthread_mutex_t mutex;
  pthread_mutex_t robust;
  pthread_cond_t freed;
  pthread_rwlock_t rwlock;
  pthread_barrier_t barrier;
  sem_t semaphore;
  sem_t holding;
  bool busy;
  uint64_t tickets;
  int recoveries;
  Ledger ledgers[4];
} Shared;

static Shared* shared;

static void Prepare(void) {
  shared = MapAnonymous(sizeof *shared, MAP_SHARED);
  pthread_mutexattr_t mutex;
  pthread_mutexattr_init(&mutex);
  pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_mutex_init(&shared->mutex, &mutex) == 0);
  pthread_mutexattr_setrobust(&mutex, PTHREAD_MUTEX_ROBUST);
  CHECK(pthread_mutex_init(&shared->robust, &mutex) == 0);
  pthread_condattr_t condition;
  pthread_condattr_init(&condition);
  pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_cond_init(&shared->freed, &condition) == 0);
  pthread_rwlockattr_t rwlock;
  pthread_rwlockattr_init(&rwlock);
  pthread_rwlockattr_setpshared(&rwlock, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_rwlock_init(&shared->rwlock, &rwlock) == 0);
  pthread_barrierattr_t barrier;
  pthread_barrierattr_init(&barrier);
  pthread_barrierattr_setpshared(&barrier, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_barrier_init(&shared->barrier, &barrier, kWorkers) == 0);
  CHECK(sem_init(&shared->semaphore, true, 1) == 0 && sem_init(&shared->holding, true, 0) == 0);
}

ROUND(UseAll) {
  Note(self, __atomic_fetch_add(&shared->tickets, 1, __ATOMIC_RELAXED));

  pthread_mutex_lock(&shared->mutex);
  while (shared->busy) pthread_cond_wait(&shared->freed, &shared->mutex);
  shared->busy = true;
  pthread_mutex_unlock(&shared->mutex);
  Enter(&shared->ledgers[0], self);
  pthread_mutex_lock(&shared->mutex);
  shared->busy = false;
  pthread_cond_signal(&shared->freed);
  pthread_mutex_unlock(&shared->mutex);

  pthread_rwlock_wrlock(&shared->rwlock);
  Enter(&shared->ledgers[1], self);
  pthread_rwlock_unlock(&shared->rwlock);

  sem_wait(&shared->semaphore);
  Enter(&shared->ledgers[2], self);
  sem_post(&shared->semaphore);

  if (pthread_mutex_lock(&shared->robust) == EOWNERDEAD) {
    ++shared->recoveries;
    Note(self, EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&shared->robust) == 0);
  }
  Enter(&shared->ledgers[3], self);
  CHECK(pthread_mutex_unlock(&shared->robust) == 0);
}

static pid_t StartVictim(void) {
  const pid_t victim = Fork();
  if (victim != 0) return victim;
  CHECK(pthread_mutex_lock(&shared->robust) == 0 && sem_post(&shared->holding) == 0);
  _exit(pause());
}

int main(void) {
  Prepare();
  const pid_t victim = StartVictim();
  CHECK(sem_wait(&shared->holding) == 0);
  pid_t children[kWorkers];
  for (int i = 0; i < kWorkers; ++i) {
    if ((children[i] = Fork()) != 0) continue;
    Worker self = {.id = i + 1, .round = UseAll, .rounds = kRounds, .start = &shared->barrier};
    self.dice = i;
    Work(&self);
    printf("%d saw %lx\n", i + 1, self.seen);
    return 0;
  }
  CHECK(kill(victim, SIGKILL) == 0 && Reap(victim) == 128 + SIGKILL);
  for (int i = 0; i < kWorkers; ++i) CHECK(Reap(children[i]) == 0);
  CHECK(shared->recoveries == 1 && shared->tickets == kWorkers * kRounds);
  for (int i = 0; i < 4; ++i) {
    CHECK(shared->ledgers[i].count == kWorkers * kRounds);
    printf("trail %lx\n", shared->ledgers[i].trail);
  }
  return Done();
}
