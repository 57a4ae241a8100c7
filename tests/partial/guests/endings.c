// Threads and processes that end inside a gate, in every way.

#include "tests/partial/guests/gates.h"

enum Way { kKilledInCall, kKilledComputing, kCrash, kAbort, kExec, kEndThread, kVfork };

static int ends[2];
static int* volatile nowhere;

SEPARATE void Gate(enum Way way) {
  pid_t child = 0;
  if (way <= kKilledComputing) CHECK(write(ends[1], "", 1) == 1);
  switch (way) {
    case kKilledInCall:
      for (;;) pause();
    case kKilledComputing:
      for (volatile uint64_t rounds = 0;;) ++rounds;
    case kCrash:
      *nowhere = 1;
      break;
    case kAbort:
      abort();
    case kExec:
      execlp("true", "true", NULL);
      break;
    case kEndThread:
      pthread_exit(ends);
    case kVfork:
      if ((child = vfork()) == 0) _exit(2);
      ExpectExit(child, 2);
      Inside(1);
  }
}

static void* EndInGate(void* unused) {
  Gate(kEndThread);
  return unused;
}

int main(void) {
  const int statuses[] = {SIGKILL, SIGKILL, SIGSEGV, SIGABRT, 0};
  CHECK(pipe(ends) == 0);
  for (enum Way way = kKilledInCall; way <= kExec; ++way) {
    const pid_t child = fork();
    if (child == 0) Gate(way);
    char byte = 0;
    if (way <= kKilledComputing) CHECK(read(ends[0], &byte, 1) == 1 && kill(child, SIGKILL) == 0);
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && (status & ~WCOREFLAG) == statuses[way]);
  }
  pthread_t thread;
  void* result = NULL;
  CHECK(pthread_create(&thread, NULL, EndInGate, NULL) == 0);
  CHECK(pthread_join(thread, &result) == 0 && result == ends);
  Gate(kVfork);
  Outside();
  return Done();
}
