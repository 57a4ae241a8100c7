// Threads are cancelled while they wait, which unwinds their stacks from a signal handler.

#include <semaphore.h>

#include "tests/guests/guest.h"

static int quiet[2];
static sem_t started;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int cleaned;

static void CleanUp(void* way) {
  CHECK(pthread_mutex_unlock(&mutex) == 0);
  cleaned += 1 + (int)(uintptr_t)way;
}

static void* Wait(void* way) {
  CHECK(pthread_mutex_lock(&mutex) == 0);
  pthread_cleanup_push(CleanUp, way);
  printf("thread %d\n", gettid());
  sem_post(&started);
  switch ((uintptr_t)way) {
    case 0:
      Expect(quiet[0], "!");
      break;
    case 1:
      sleep(1000);
      break;
    default:
      while (pthread_cond_wait(&never, &mutex) == 0) continue;
  }
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  CHECK(pipe(quiet) == 0 && sem_init(&started, 0, 0) == 0);
  for (uintptr_t i = 0; i < 12; ++i) {
    const pthread_t thread = StartThread(Wait, (void*)(i % 3));
    CHECK(sem_wait(&started) == 0 && pthread_cancel(thread) == 0);
    CHECK(Join(thread) == PTHREAD_CANCELED);
  }
  CHECK(cleaned == 4 * (1 + 2 + 3));
  return Done();
}
