// A loop whose state repeats only every second time round still gets its signal, and every variant
// leaves it in the same half.

#include "guest.h"

static volatile sig_atomic_t rung;

static void Ring(int signal) { rung = signal; }

int main(void) {
  CHECK(signal(SIGALRM, Ring) != SIG_ERR);
  for (int round = 0; round < 6; ++round) {
    volatile int half = 0;
    rung = 0;
    ualarm(20000, 0);
    while (!rung) half = 1 - half;
    printf("%d ", half);
  }
  puts("halves");
  return Done();
}
