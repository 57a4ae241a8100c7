// Threads whose computations end by themselves, at about the time at which they are pre-empted. With
// "residue" each round also leaves a word that no two variants have alike, so that they never meet.

#include "tests/guests/guest.h"

static bool leaves_residue;
static volatile uint64_t progress;

static void* Compute(void* rounds) {
  volatile uint64_t residue = 0;
  uint64_t seen = 0;
  for (uint64_t round = 0; round < (uintptr_t)rounds; ++round) {
    seen = seen * 31 + ++progress;
    if (leaves_residue) residue = round * Canary();
  }
  (void)residue;
  printf("%lu\n", seen);
  fflush(stdout);
  return NULL;
}

int main(int argc, char** argv) {
  leaves_residue = argc > 1 && strcmp(argv[1], "residue") == 0;
  for (uintptr_t rounds = 50000000; rounds < 500000000; rounds += rounds / 2) {
    const pthread_t other = StartThread(Compute, (void*)(rounds / 3));
    Compute((void*)rounds);
    Join(other);
  }
  return Done();
}
