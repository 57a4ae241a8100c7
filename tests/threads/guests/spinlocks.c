// Spinlocks: libc's, and the usual hand-made ones, which a plain store releases.

#include "tests/threads/workers.h"

static pthread_spinlock_t spinlock;
static int word;
static bool byte;
static Ledger ledger;

// A holder that yields would have the others spin through their time slices.
static void EnterQuickly(Worker* self) {
  ledger.trail = ledger.trail * 31 + self->id;
  ++ledger.count;
}

ROUND(WithLibc) {
  if (Roll(self, 2) == 0 || pthread_spin_trylock(&spinlock) != 0) {
    Note(self, 1);
    CHECK(pthread_spin_lock(&spinlock) == 0);
  }
  EnterQuickly(self);
  CHECK(pthread_spin_unlock(&spinlock) == 0);
}

ROUND(WithExchange) {
  while (__sync_lock_test_and_set(&word, 1)) sched_yield();
  Enter(&ledger, self);
  __sync_lock_release(&word);
}

ROUND(WithFlag) {
  while (__atomic_test_and_set(&byte, __ATOMIC_ACQUIRE)) {
    Note(self, 1);
    sched_yield();
  }
  Enter(&ledger, self);
  __atomic_clear(&byte, __ATOMIC_RELEASE);
}

ROUND(WithComparison) {
  for (int holder; (holder = __sync_val_compare_and_swap(&word, 0, (int)self->id)) != 0;) {
    Note(self, holder);
    sched_yield();
  }
  Enter(&ledger, self);
  __atomic_store_n(&word, 0, __ATOMIC_RELEASE);
}

int main(void) {
  CHECK(pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE) == 0);
  RunOnLedger("libc", WithLibc, 300, &ledger);
  RunOnLedger("exchange", WithExchange, 300, &ledger);
  RunOnLedger("flag", WithFlag, 300, &ledger);
  RunOnLedger("comparison", WithComparison, 300, &ledger);
  return Done();
}
