// One thread keeps the time in a global, which all read without a lock.

#include "tests/threads/workers.h"

static volatile long cached;

ROUND(Look) {
  if (self->id == 1) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    cached = now.tv_nsec;
  }
  Note(self, cached);
}

int main(void) {
  RunWorkers("cached clock", Look, 3000);
  return Done();
}
