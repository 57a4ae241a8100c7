// compute SECONDS: after a line of input, uses about that much processor time without a system
// call, and then writes to the file "log".

#include <time.h>

#include "tests/guests/guest.h"

static void Work(double rounds) {
  uint64_t state = 1;
  for (uint64_t left = rounds; left > 0; --left) {
    state = state * 6364136223846793005 + 1;
    __asm__ volatile("" : "+r"(state));
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const int log_file = FileWith("log", "");
  Put(STDOUT_FILENO, "ready\n");
  Expect(STDIN_FILENO, "\n");
  const double sample = 1e8;
  const clock_t start = clock();
  Work(sample);
  Work(sample * atof(argv[1]) * CLOCKS_PER_SEC / (clock() - start));
  Put(log_file, "done");
  return Done();
}
