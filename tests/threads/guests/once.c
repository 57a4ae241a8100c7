// Whichever thread comes first runs each initialiser, with POSIX's calls and with C11's.

#include <threads.h>

#include "tests/threads/workers.h"

enum { kRounds = 100 };

static pthread_once_t once[kRounds];
static once_flag flags[kRounds];
static uint64_t winners[2][kRounds];
static _Thread_local Worker* current;
static _Thread_local int done;
static mtx_t mutex;
static cnd_t freed;
static bool busy;
static Ledger ledger;

static void Win(int kind) {
  CHECK(winners[kind][done] == 0);
  Dawdle(current);
  winners[kind][done] = current->id;
}

static void WinPosix(void) { Win(0); }
static void WinC11(void) { Win(1); }

ROUND(Initialise) {
  current = self;
  CHECK(pthread_once(&once[done], WinPosix) == 0);
  call_once(&flags[done], WinC11);
  CHECK(winners[0][done] != 0 && winners[1][done] != 0);
  Note(self, winners[0][done] * 5 + winners[1][done]);
  ++done;
}

ROUND(WithC11) {
  if (mtx_trylock(&mutex) != thrd_success) {
    Note(self, 1);
    CHECK(mtx_lock(&mutex) == thrd_success);
  }
  while (busy) CHECK(cnd_wait(&freed, &mutex) == thrd_success);
  busy = true;
  mtx_unlock(&mutex);
  Enter(&ledger, self);
  mtx_lock(&mutex);
  busy = false;
  cnd_signal(&freed);
  mtx_unlock(&mutex);
}

int main(void) {
  RunWorkers("once", Initialise, kRounds);
  CHECK(mtx_init(&mutex, mtx_plain) == thrd_success && cnd_init(&freed) == thrd_success);
  RunOnLedger("C11", WithC11, kRounds, &ledger);
  return Done();
}
