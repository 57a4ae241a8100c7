// Threads and processes that lock, count and wait in a segment, while its sites are being patched.

#include "tests/shm/segment.h"

enum { kWorkers = 3, kSteps = 20 };

static struct {
  pthread_mutex_t mutex;
  long locked;
  long counted;
  volatile int flag;
}* shared;

static volatile sig_atomic_t alarms;

static void OnAlarm(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++alarms;
}

static void* Work(void* unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  while (shared->flag == 0) {
  }
  for (int i = 0; i < kSteps; ++i) {
    __atomic_fetch_add(&shared->counted, 1, __ATOMIC_SEQ_CST);
    CHECK(pthread_mutex_lock(&shared->mutex) == 0);
    ++shared->locked;
    CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
  }
  return unused;
}

__attribute__((noipa)) static int Peek(volatile int* word) { return *word + 1000; }

int main(void) {
  shared = MapSegment(OpenSegment("file", sizeof *shared), sizeof *shared);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_mutex_init(&shared->mutex, &attributes) == 0);

  // A signal gets into a loop that polls the segment, and then into one that polls private memory
  // from the same site.
  Handle(SIGALRM, OnAlarm, 0);
  for (int i = 0; i < kRounds; ++i) Peek(&shared->flag);
  AlarmEvery(5000);
  long polls = 0;
  while (alarms < 2) polls += Peek(&shared->flag);
  while (Peek(&alarms) < 1004) {
  }
  AlarmEvery(0);

  const pid_t child = Fork();
  pthread_t workers[kWorkers];
  for (int i = 0; i < kWorkers; ++i) workers[i] = StartThread(Work, NULL);
  usleep(2000);
  shared->flag = 1;
  for (int i = 0; i < kWorkers; ++i) Join(workers[i]);
  if (child == 0) _exit(0);
  CHECK(Reap(child) == 0);
  CHECK(shared->counted == 2 * kWorkers * kSteps && shared->locked == shared->counted);
  printf("%ld\n", polls);
  return Done();
}
