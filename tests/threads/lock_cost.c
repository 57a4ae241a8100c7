// usage: lock_cost THREADS LOCKS ROUNDS
// Prints the nanoseconds, elapsed and of processor time, that a lock and unlock takes each thread.
// The main thread stays alive, since libc and mvx both take short cuts in a lone thread.

#include "tests/threads/workers.h"

static struct {
  _Alignas(128) pthread_mutex_t mutex;
  uint64_t count;
} locks[kWorkers];
static pthread_barrier_t start;
static long lock_count;
static long rounds;
static double elapsed[kWorkers];
static double processor[kWorkers];

static double Nanoseconds(clockid_t clock) {
  const struct timespec now = In(clock, 0);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static void Lock(long which, long times) {
  for (long i = 0; i < times; ++i) {
    pthread_mutex_lock(&locks[which].mutex);
    ++locks[which].count;
    pthread_mutex_unlock(&locks[which].mutex);
  }
}

static void* Measure(void* number) {
  const long me = (long)number;
  Lock(me % lock_count, rounds / 10);
  pthread_barrier_wait(&start);
  elapsed[me] = -Nanoseconds(CLOCK_MONOTONIC);
  processor[me] = -Nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  Lock(me % lock_count, rounds);
  processor[me] += Nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  elapsed[me] += Nanoseconds(CLOCK_MONOTONIC);
  return NULL;
}

int main(int count, char** arguments) {
  CHECK(count == 4);
  const long thread_count = atol(arguments[1]);
  lock_count = atol(arguments[2]);
  rounds = atol(arguments[3]);
  CHECK(0 < lock_count && lock_count <= thread_count && thread_count <= kWorkers && rounds > 0);
  CHECK(pthread_barrier_init(&start, NULL, thread_count) == 0);
  pthread_t threads[kWorkers];
  for (long i = 0; i < thread_count; ++i) threads[i] = StartThread(Measure, (void*)i);
  double slowest = 0;
  double used = 0;
  for (long i = 0; i < thread_count; ++i) {
    Join(threads[i]);
    if (elapsed[i] > slowest) slowest = elapsed[i];
    used += processor[i];
  }
  printf("%f %f\n", slowest / rounds, used / thread_count / rounds);
}
