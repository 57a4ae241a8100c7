// For the benchmark: dirties some pages of a heap, enters an empty gate, and prints the seconds
// that a round takes. Arguments: MiB of heap, pages, rounds, and 1 to make a call in each round.

#include <time.h>

#include "tests/partial/guests/gates.h"

SEPARATE int Gate(const char* heap) { return heap[0]; }

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int count, char** arguments) {
  CHECK(count == 5);
  const size_t size = strtoul(arguments[1], NULL, 10) << 20;
  const size_t pages = strtoul(arguments[2], NULL, 10);
  const int rounds = (int)strtol(arguments[3], NULL, 10);
  char* heap = memset(Map(size, MAP_PRIVATE), 1, size);
  // The first entry copies everything.
  Gate(heap);
  const double start = Now();
  for (int round = 0; round < rounds; ++round) {
    for (size_t page = 0; page < pages; ++page)
      heap[page * (size / pages / kPage) * kPage] = (char)round;
    Gate(heap);
    if (arguments[4][0] == '1') getppid();
  }
  getppid();
  printf("%g\n", (Now() - start) / rounds);
  return 0;
}
