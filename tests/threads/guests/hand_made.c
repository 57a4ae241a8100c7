// Peterson's lock, made of plain moves and a fence, and marked with mvx.h.

#include "agents/include/mvx.h"
#include "tests/threads/workers.h"

// The filter lock: Peterson's, for more than two.
static struct {
  volatile int level[kWorkers];
  volatile int last[kWorkers];
} lock;
static Ledger ledger;

static void Store(volatile int* place, int value) {
  mvx_sync_begin(place);
  *place = value;
  mvx_sync_end();
  __asm__ volatile("mfence");
}

static int Load(const volatile int* place) {
  mvx_sync_begin(place);
  const int value = *place;
  mvx_sync_end();
  return value;
}

static bool MustWait(int me, int level) {
  for (int other = 0; other < kWorkers; ++other) {
    if (other != me && Load(&lock.level[other]) >= level) return Load(&lock.last[level]) == me;
  }
  return false;
}

ROUND(WithPeterson) {
  const int me = self->id - 1;
  for (int level = 1; level < kWorkers; ++level) {
    Store(&lock.level[me], level);
    Store(&lock.last[level], me);
    while (MustWait(me, level)) {
      Note(self, level);
      usleep(20);
    }
  }
  Enter(&ledger, self);
  Store(&lock.level[me], 0);
}

int main(void) {
  RunOnLedger("Peterson", WithPeterson, 100, &ledger);
  return Done();
}
