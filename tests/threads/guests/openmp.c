// OpenMP on stock libgomp: dynamic schedules, critical and atomic sections, locks, tasks, barriers.

#include <omp.h>

#include "tests/threads/workers.h"

enum { kItems = 600 };

static int owners[kItems];
static Worker workers[kWorkers];

static Worker* Self(void) { return &workers[omp_get_thread_num()]; }

static void Loops(void) {
  Ledger critical = {0, 0};
  Ledger locked = {0, 0};
  omp_lock_t lock;
  omp_init_lock(&lock);
  uint64_t tickets = 0;
  uint64_t sum = 0;
#pragma omp parallel num_threads(kWorkers)
  {
#pragma omp for schedule(dynamic, 3) reduction(+ : sum)
    for (int i = 0; i < kItems; ++i) {
      Dawdle(Self());
      owners[i] = omp_get_thread_num();
      sum += i;
      uint64_t ticket;
#pragma omp atomic capture
      ticket = tickets++;
      Note(Self(), ticket);
#pragma omp critical
      Enter(&critical, Self());
    }
    Note(Self(), Hash(owners, sizeof owners));
#pragma omp barrier
#pragma omp single
    printf("thread %d was first\n", omp_get_thread_num());
#pragma omp for schedule(guided)
    for (int i = 0; i < kItems; ++i) {
      if (!omp_test_lock(&lock)) {
        Note(Self(), i);
        omp_set_lock(&lock);
      }
      Enter(&locked, Self());
      omp_unset_lock(&lock);
    }
  }
  CHECK(sum == kItems * (kItems - 1) / 2 && tickets == kItems);
  CHECK(critical.count == kItems && locked.count == kItems);
  printf("trails %lx %lx\n", critical.trail, locked.trail);
}

static int Fibonacci(int n) {
  Note(Self(), n);
  if (n < 2) return n;
  int a;
  int b;
#pragma omp task shared(a)
  a = Fibonacci(n - 1);
#pragma omp task shared(b)
  b = Fibonacci(n - 2);
#pragma omp taskwait
  return a + b;
}

static void Tasks(void) {
#pragma omp parallel num_threads(kWorkers)
#pragma omp single
  CHECK(Fibonacci(11) == 89);
}

int main(int count, char** arguments) {
  for (int i = 0; i < kWorkers; ++i) workers[i] = (Worker){.id = i + 1, .dice = i};
  const char* part = count > 1 ? arguments[1] : "loops tasks";
  for (int round = 0; round < 2; ++round) {
    if (strstr(part, "loops")) Loops();
    if (strstr(part, "tasks")) Tasks();
    for (int i = 0; i < kWorkers; ++i) printf("%d saw %lx\n", i, workers[i].seen);
    fflush(stdout);
  }
  return Done();
}
