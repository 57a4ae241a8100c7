// Read-write locks of both preferences, taken in every way.

#include "tests/threads/workers.h"

static pthread_rwlock_t lock;
static Ledger ledger;

static int Attempt(Worker* self, bool write) {
  const struct timespec real = In(CLOCK_REALTIME, 20);
  const struct timespec steady = In(CLOCK_MONOTONIC, 20);
  switch (Roll(self, 4)) {
    case 0:
      return write ? pthread_rwlock_trywrlock(&lock) : pthread_rwlock_tryrdlock(&lock);
    case 1:
      return (write ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(&lock, &real);
    case 2:
      return (write ? pthread_rwlock_clockwrlock : pthread_rwlock_clockrdlock)(
          &lock, CLOCK_MONOTONIC, &steady);
    default:
      return write ? pthread_rwlock_wrlock(&lock) : pthread_rwlock_rdlock(&lock);
  }
}

static void Take(Worker* self, bool write) {
  for (int error; (error = Attempt(self, write)) != 0;) {
    CHECK(error == EBUSY || error == ETIMEDOUT);
    Note(self, error);
  }
}

ROUND(ReadThenWrite) {
  Take(self, false);
  const uint64_t trail = ledger.trail;
  Dawdle(self);
  CHECK(ledger.trail == trail && pthread_rwlock_unlock(&lock) == 0);
  Note(self, trail);

  Take(self, true);
  CHECK(pthread_rwlock_rdlock(&lock) == EDEADLK);
  Enter(&ledger, self);
  CHECK(pthread_rwlock_unlock(&lock) == 0);
}

static void Try(const char* name, int kind) {
  pthread_rwlockattr_t attributes;
  pthread_rwlockattr_init(&attributes);
  pthread_rwlockattr_setkind_np(&attributes, kind);
  CHECK(pthread_rwlock_init(&lock, &attributes) == 0);
  RunOnLedger(name, ReadThenWrite, 200, &ledger);
  CHECK(pthread_rwlock_destroy(&lock) == 0);
}

int main(void) {
  Try("readers first", PTHREAD_RWLOCK_PREFER_READER_NP);
  Try("writers first", PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
  return Done();
}
