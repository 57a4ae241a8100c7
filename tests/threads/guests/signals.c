// Signals reach threads that lock, wait and allocate, and the handler synchronises too.

#include <semaphore.h>

#include "tests/threads/workers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t gate;
static sem_t handled;
static uint64_t tickets;
static _Thread_local volatile uint64_t ticket_trail;
static Ledger ledger;

HANDLER(OnSignal) {
  ticket_trail = ticket_trail * 31 + __atomic_fetch_add(&tickets, 1, __ATOMIC_RELAXED);
  sem_post(&handled);
}

ROUND(Lock) {
  Mask(SIG_UNBLOCK, SIGALRM);
  if (Roll(self, 16) == 0) CHECK(kill(getpid(), SIGALRM) == 0);
  while (sem_wait(&gate) != 0) {
    CHECK(errno == EINTR);
    Note(self, EINTR);
  }
  pthread_mutex_lock(&mutex);
  sem_post(&gate);
  free(memset(malloc(1 + Roll(self, 3000)), 0, 1));
  Enter(&ledger, self);
  pthread_mutex_unlock(&mutex);
  Note(self, ticket_trail);
}

int main(void) {
  CHECK(sem_init(&gate, 0, 2) == 0 && sem_init(&handled, 0, 0) == 0);
  Handle(SIGALRM, OnSignal, 0);
  Mask(SIG_BLOCK, SIGALRM);
  AlarmEvery(2000);
  RunOnLedger("signals", Lock, 200, &ledger);
  AlarmEvery(0);
  int posts;
  CHECK(sem_getvalue(&handled, &posts) == 0 && posts > 0 && (uint64_t)posts == tickets);
  printf("%d signals\n", posts);
  return Done();
}
