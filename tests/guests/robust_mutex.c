// The kernel releases the mutex of an owner that dies, be it a thread or a process.

#include "tests/guests/guest.h"

static pthread_mutex_t* mutex;
static int locked[2];

static void* Abandon(void* unused) {
  CHECK(pthread_mutex_lock(mutex) == 0);
  Put(locked[1], "!");
  return unused;
}

static void Recover(void) {
  CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
  printf("word %x\n", mutex->__data.__lock);
  CHECK(pthread_mutex_consistent(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
}

int main(void) {
  mutex = MapAnonymous(sizeof *mutex, MAP_SHARED);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_mutex_init(mutex, &attributes) == 0 && pipe(locked) == 0);

  const pthread_t thread = StartThread(Abandon, NULL);
  Expect(locked[0], "!");
  Recover();
  Join(thread);

  for (int killed = 0; killed <= 1; ++killed) {
    const pid_t child = Fork();
    if (child == 0) {
      Abandon(NULL);
      return killed ? pause() : 0;
    }
    Expect(locked[0], "!");
    if (killed) CHECK(kill(child, SIGKILL) == 0);
    Recover();
    CHECK(Reap(child) == (killed ? 128 + SIGKILL : 0));
  }
  return Done();
}
