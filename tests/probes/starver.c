// Keeps its signal handlers waiting, in a loop that writes all over a large array.

#include "tests/guests/guest.h"

static volatile bool ended;
static volatile uint8_t marks[1 << 20];

HANDLER(End) { ended = true; }

int main(void) {
  Handle(SIGUSR1, End, 0);
  Handle(SIGTERM, End, 0);
  Put(STDOUT_FILENO, "ready\n");
  for (uint64_t state = 1; !ended;) {
    state = state * 6364136223846793005 + 1442695040888963407;
    ++marks[state >> 44];
  }
  return 0;
}
