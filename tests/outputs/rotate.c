// Replaces its standard output again and again, as a log is rotated, while a thread writes to it.

#include "tests/guests/guest.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool done;

static bool IsDone(bool now) {
  pthread_mutex_lock(&lock);
  const bool result = done |= now;
  pthread_mutex_unlock(&lock);
  return result;
}

static void* Write(void* unused) {
  for (int i = 0; i < 30000; ++i) Put(STDOUT_FILENO, "line\n");
  IsDone(true);
  return unused;
}

int main(void) {
  const int log = dup(STDOUT_FILENO);
  const pthread_t writer = StartThread(Write, NULL);
  while (!IsDone(false)) CHECK(dup2(log, STDOUT_FILENO) == STDOUT_FILENO);
  Join(writer);
  return 0;
}
