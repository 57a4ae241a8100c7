// Trapped instructions raise SIGSEGV, which must not cost the program its own handler or mask.

#include <cpuid.h>
#include <x86intrin.h>

#include "tests/guests/guest.h"

static volatile int caught;

HANDLER(Count) { ++caught; }

static uint64_t Trap(void) {
  unsigned highest = __get_cpuid_max(0, NULL);
  return __rdtsc() + highest;
}

static struct sigaction Action(void) {
  struct sigaction action;
  CHECK(sigaction(SIGSEGV, NULL, &action) == 0);
  return action;
}

int main(void) {
  Handle(SIGSEGV, Count, 0);
  uint64_t sum = Trap();
  Mask(SIG_BLOCK, SIGSEGV);
  sum += Trap();
  CHECK(caught == 0 && IsBlocked(SIGSEGV) && Action().sa_sigaction == Count);

  CHECK(raise(SIGSEGV) == 0 && caught == 0);
  Mask(SIG_UNBLOCK, SIGSEGV);
  CHECK(caught == 1);

  CHECK(signal(SIGSEGV, SIG_IGN) != SIG_ERR);
  sum += Trap();
  CHECK(Action().sa_handler == SIG_IGN && raise(SIGSEGV) == 0);

  printf("sum %lu\n", sum);
  return Done();
}
