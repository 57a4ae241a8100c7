// Keeps its signal handlers waiting, in a loop whose branches depend on what it computes.

#include "tests/guests/guest.h"

static volatile bool ended;
static volatile uint64_t evens;

HANDLER(End) { ended = true; }

int main(void) {
  Handle(SIGUSR1, End, 0);
  Handle(SIGTERM, End, 0);
  Put(STDOUT_FILENO, "ready\n");
  for (uint64_t state = 1; !ended;) {
    state = state * 6364136223846793005 + 1442695040888963407;
    if (state >> 63) ++evens;
  }
  return 0;
}
