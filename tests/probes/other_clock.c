// other_clock clock|place: reads a clock until the agents take that, and then once in a way that
// differs between variants.

#include <time.h>

#include "tests/guests/guest.h"

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const bool varies_clock = strcmp(argv[1], "clock") == 0;
  const uint64_t window = (uintptr_t)&main >> 36;
  struct timespec times[2];
  for (int i = 0; i < 100; ++i) clock_gettime(CLOCK_MONOTONIC, times);
  for (int bit = 0; bit < 12; ++bit) {
    const int choice = (int)(window >> bit & 1);
    clock_gettime(varies_clock ? choice : 0, &times[varies_clock ? 0 : choice]);
  }
  return Done();
}
