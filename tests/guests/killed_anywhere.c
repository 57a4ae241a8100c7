// A process can be killed at any point: as it starts, ends or switches threads, and whether or not
// it shares memory with its parent.

#include <sched.h>

#include "guest.h"

enum { kVictims = 24 };

static void* Yield(void* unused) {
  for (int i = 0; i < 3; ++i) sched_yield();
  return unused;
}

static _Noreturn void Churn(void) {
  for (;;) {
    pthread_t threads[2];
    for (int i = 0; i < 2; ++i) CHECK(pthread_create(&threads[i], NULL, Yield, NULL) == 0);
    for (int i = 0; i < 2; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  }
}

int main(void) {
  for (int victim = 0; victim < kVictims; ++victim) {
    if (victim == kVictims / 2) {
      CHECK(mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) !=
            MAP_FAILED);
    }
    const pid_t child = fork();
    if (child == 0) Churn();
    usleep(victim % (kVictims / 2) * 700);
    const int signal = victim % 2 == 0 ? SIGKILL : SIGTERM;
    int status = 0;
    CHECK(kill(child, signal) == 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == signal);
    printf("%d ", child);
    fflush(stdout);
  }
  puts("killed");
  return Done();
}
