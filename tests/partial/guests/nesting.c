// A gate that calls itself, also from the very place that it was first called from.

#include "tests/partial/guests/gates.h"

static double Relay(int depth, double factor, const int* digits);

SEPARATE double Gate(int depth, double factor, const int* digits) {
  Show(digits[depth] + (uint64_t)(factor * 100));
  const double rest = depth > 0 ? Relay(depth - 1, factor, digits) : 0;
  if (depth == 3) Inside(1);
  return rest + factor * digits[depth];
}

static SEPARATE double Relay(int depth, double factor, const int* digits) {
  const double result = Gate(depth, factor, digits);
  if (depth == 0) Inside(2);
  return result + 1;
}

int main(void) {
  for (int round = 0; round < 3; ++round) {
    const int digits[] = {1, 2, 3, round};
    CHECK(Relay(3, 0.5, digits) == 7 + 0.5 * round);
    Outside();
  }
  return Done();
}
