// A trusted callee changes what the gate sees, and enters the gate in its turn.

#include "tests/partial/guests/gates.h"

static uint64_t total;

static uint64_t Double(uint64_t value) { return 2 * value; }

uint64_t Gate(int depth);

SEPARATE uint64_t Trusted(int depth, uint64_t* local) {
  Outside();
  // No follower could work this out.
  *local = (uintptr_t)Trusted >> 20;
  total += depth > 0 ? Gate(depth - 1) : 0;
  Outside();
  return ++total;
}

SEPARATE uint64_t Gate(int depth) {
  uint64_t (*volatile own)(uint64_t) = Double;
  uint64_t local = 0;
  if (depth == 0) Inside(1);
  const uint64_t result = Trusted(depth, &local);
  if (depth == 2) Inside(2);
  Show(own(local) + result + total);
  return result;
}

int main(void) {
  uint64_t local = 0;
  Trusted(0, &local);
  CHECK(Gate(2) > Gate(0) / 2);
  Outside();
  return Done();
}
