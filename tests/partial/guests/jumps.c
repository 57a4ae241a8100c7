// longjmp within a gate, out of it, and out of a trusted callee.

#include <setjmp.h>

#include "tests/partial/guests/gates.h"

enum Way { kWithin, kOut, kBackIn, kOutOfBoth, kOutOfHandler };

static sigjmp_buf outer;
static sigjmp_buf inner;

static SEPARATE void Jump(sigjmp_buf target) { siglongjmp(target, 1); }
static void OnFault(int signal) { Jump(signal == SIGSEGV ? outer : inner); }

SEPARATE void Trusted(sigjmp_buf target) {
  Outside();
  Jump(target);
}

SEPARATE void Gate(enum Way way, volatile char* forbidden) {
  Show(way);
  if (sigsetjmp(inner, 1) == 0) {
    if (way == kOutOfHandler) *forbidden = 1;
    if (way == kWithin || way == kOut) Jump(way == kOut ? outer : inner);
    Trusted(way == kBackIn ? inner : outer);
  }
  if (way == kWithin) Inside(1);
  if (way == kBackIn) Inside(2);
  Show(way + 10);
}

int main(void) {
  signal(SIGSEGV, OnFault);
  static int jumps;
  for (volatile int round = 0; round < 10; ++round) {
    if (sigsetjmp(outer, 1) == 0) {
      Gate(round % 5, NULL);
    } else {
      ++jumps;
    }
    Outside();
  }
  CHECK(jumps == 6);
  return Done();
}
