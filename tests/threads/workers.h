// What the threaded guests share. They are free of data races, check themselves, and print trails
// that depend on the order of their synchronisation, so variants that saw different orders diverge.

#ifndef MVX_TESTS_THREADS_WORKERS_H_
#define MVX_TESTS_THREADS_WORKERS_H_

#include <sched.h>
#include <time.h>

#include "tests/guests/guest.h"

enum { kWorkers = 4 };

// One thread's own state.
typedef struct Worker {
  uint64_t id;
  uint64_t dice;
  // All that it has observed.
  uint64_t seen;
  void (*round)(struct Worker*);
  int rounds;
  pthread_barrier_t* start;
} Worker;

// To be guarded by the lock under test.
typedef struct {
  uint64_t trail;
  uint64_t count;
} Ledger;

static inline void Note(Worker* self, uint64_t value) { self->seen = self->seen * 31 + value; }

static inline uint64_t Roll(Worker* self, uint64_t sides) {
  self->dice = self->dice * 6364136223846793005UL + 1442695040888963407UL;
  return (self->dice >> 33) % sides;
}

// Lets the others get ahead, by a varying amount.
static inline void Dawdle(Worker* self) {
  for (uint64_t steps = Roll(self, 400); steps > 0; --steps) __asm__ volatile("");
  if (Roll(self, 16) == 0) sched_yield();
}

// Loses counts unless the caller excludes all others.
static inline void Enter(Ledger* ledger, Worker* self) {
  const uint64_t count = ledger->count;
  __asm__ volatile("" : : : "memory");
  if (Roll(self, 8) == 0) Dawdle(self);
  ledger->trail = ledger->trail * 31 + self->id;
  ledger->count = count + 1;
}

static inline struct timespec In(clockid_t clock, long microseconds) {
  struct timespec time;
  CHECK(clock_gettime(clock, &time) == 0);
  time.tv_nsec += microseconds * 1000;
  time.tv_sec += time.tv_nsec / 1000000000;
  time.tv_nsec %= 1000000000;
  return time;
}

static inline void* Work(void* worker) {
  Worker* self = worker;
  pthread_barrier_wait(self->start);
  for (int round = 0; round < self->rounds; ++round) {
    Dawdle(self);
    self->round(self);
  }
  return NULL;
}

// Defines what a worker does in each round, which may use `self`.
#define ROUND(name) static void name(Worker* self)

static inline void RunWorkers(const char* name, void (*round)(Worker*), int rounds) {
  pthread_barrier_t start;
  CHECK(pthread_barrier_init(&start, NULL, kWorkers) == 0);
  Worker workers[kWorkers];
  pthread_t threads[kWorkers];
  for (int i = 0; i < kWorkers; ++i) {
    workers[i] =
        (Worker){.id = i + 1, .dice = i, .round = round, .rounds = rounds, .start = &start};
    threads[i] = StartThread(Work, &workers[i]);
  }
  for (int i = 0; i < kWorkers; ++i) Join(threads[i]);
  CHECK(pthread_barrier_destroy(&start) == 0);
  for (int i = 0; i < kWorkers; ++i) printf("%s: %d saw %lx\n", name, i + 1, workers[i].seen);
}

// For rounds that each enter `ledger` once.
static inline void RunOnLedger(const char* name, void (*round)(Worker*), int rounds,
                               Ledger* ledger) {
  *ledger = (Ledger){0, 0};
  RunWorkers(name, round, rounds);
  CHECK(ledger->count == (uint64_t)kWorkers * rounds);
  printf("%s: trail %lx\n", name, ledger->trail);
  // So that a divergence shows which part it is in.
  fflush(stdout);
}

#endif  // MVX_TESTS_THREADS_WORKERS_H_
