// Keeps its signal handlers waiting, in a loop that cannot be stepped: it would see the trap flag.

#include "tests/guests/guest.h"

static volatile bool ended;

HANDLER(End) { ended = true; }

int main(void) {
  Handle(SIGUSR1, End, 0);
  Handle(SIGTERM, End, 0);
  Put(STDOUT_FILENO, "ready\n");
  while (!ended) __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64());
  return 0;
}
