// The timestamp counter is read so often that the agent takes over. It changes no other register.

#include <x86intrin.h>

#include "tests/guests/guest.h"

static volatile bool rung;

HANDLER(Ring) { rung = true; }

static uint64_t ReadAmidOtherWork(void) {
  uint64_t low, high, count = 5, carried = 0;
  register uint64_t spare __asm__("r11") = 11;
  __asm__ volatile("stc; rdtsc; adc $0, %[carried]; add %%r11, %[count]"
                   : "=a"(low), "=d"(high), [count] "+c"(count), [carried] "+S"(carried),
                     "+r"(spare));
  CHECK(count == 16 && carried == 1 && low >> 32 == 0 && high >> 32 == 0);
  return high << 32 | low;
}

static void* Time(void* sum) {
  for (int i = 0; i < 5000; ++i) {
    unsigned processor = ~0U;
    *(uint64_t*)sum += ReadAmidOtherWork() + __rdtscp(&processor) + processor;
    CHECK(processor != ~0U);
  }
  return NULL;
}

int main(void) {
  uint64_t sums[2] = {};
  const pthread_t other = StartThread(Time, &sums[1]);
  Time(&sums[0]);
  Join(other);

  Handle(SIGALRM, Ring, 0);
  AlarmEvery(2000);
  while (!rung) sums[0] += ReadAmidOtherWork();
  AlarmEvery(0);
  printf("%lx %lx\n", sums[0], sums[1]);
  return Done();
}
