// What instructions tell a program without a system call.

#include <cpuid.h>
#include <sched.h>
#include <x86intrin.h>

#include "tests/guests/guest.h"

__attribute__((target("rdrnd"))) static unsigned HardwareRandom(void) {
  unsigned value = 0;
  _rdrand32_step(&value);
  return value;
}

static void* Describe(void* unused) {
  unsigned a;
  unsigned b;
  unsigned c;
  unsigned d;
  // Leaf 1 includes the number of the core that runs it.
  __cpuid(1, a, b, c, d);
  CHECK(d & bit_SSE2);
  printf("cpuid %x %x %x %x, random %x\n", a, b, c, d, c & bit_RDRND ? HardwareRandom() : 0);
  __cpuid_count(7, 0, a, b, c, d);
  printf("cpuid %x %x %x %x\n", a, b, c, d);

  unsigned core;
  const uint64_t first = __rdtsc();
  const uint64_t second = __rdtscp(&core);
  CHECK(first != 0 && second != first && sched_getcpu() >= 0);
  printf("counter %lu %lu, core %u %d\n", first, second, core, sched_getcpu());
  return unused;
}

int main(void) {
  Describe(NULL);
  Join(StartThread(Describe, NULL));
  const pid_t child = Fork();
  Describe(NULL);
  if (child == 0) return 0;
  CHECK(Reap(child) == 0);
  return Done();
}
