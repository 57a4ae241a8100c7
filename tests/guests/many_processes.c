// Thousands of short processes, reaped in whatever order they end.

#include "tests/guests/guest.h"

enum { kRounds = 100, kTogether = 20 };

int main(void) {
  uint64_t order = 0;
  for (int round = 0; round < kRounds; ++round) {
    pid_t children[kTogether];
    for (int i = 0; i < kTogether; ++i) {
      children[i] = Fork();
      if (children[i] == 0) _exit(i);
    }
    for (int i = 0; i < kTogether; ++i) {
      int status;
      const pid_t child = wait(&status);
      CHECK(WIFEXITED(status) && WEXITSTATUS(status) < kTogether);
      CHECK(children[WEXITSTATUS(status)] == child);
      order = order * 31 + WEXITSTATUS(status);
    }
  }
  CHECK_FAILS(wait(NULL), ECHILD);
  printf("order %lx\n", order);
  return Done();
}
