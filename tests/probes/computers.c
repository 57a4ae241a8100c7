// Computations that a meeting could get wrong. Each prints what depends on the round in which it
// was pre-empted.

#include "tests/guests/guest.h"

static _Atomic bool released;
static volatile uint64_t progress;
static volatile uint64_t residue;

static void* Release(void* unused) {
  usleep(5000);
  released = true;
  return unused;
}

static void* Compute(void* rounds) {
  uint64_t seen = 0;
  for (uint64_t round = 0; round < (uintptr_t)rounds; ++round) seen = seen * 31 + ++progress;
  printf("%lu\n", seen);
  fflush(stdout);
  return NULL;
}

// They end by themselves, at about the time at which they are pre-empted.
static void EndSoon(void) {
  for (uintptr_t rounds = 50000000; rounds < 500000000; rounds += rounds / 2) {
    const pthread_t other = StartThread(Compute, (void*)(rounds / 3));
    Compute((void*)rounds);
    Join(other);
  }
}

// No two variants are ever in the same state, until the loop has ended and only waits.
static void NeverMeet(void) {
  for (uint64_t round = 0; round < 300000000; ++round) residue = (residue + Canary()) * 31;
  while (!released) continue;
}

// Words of the same page differ for good.
static void KeepResidue(void) {
  static volatile uint8_t small_residue;
  residue = Canary() * 31;
  small_residue = (uint8_t)(Canary() >> 8);
  (void)small_residue;
  while (!released && progress < UINT64_MAX) ++progress;
}

// A round of the outer loop lasts longer than a meeting.
static void CountSlowly(void) {
  static volatile double outer;
  for (outer = 0.1; !released && outer < 1e9; outer += 0.1) {
    for (progress = 0; !released && progress < 100000000;) ++progress;
  }
  printf("%g\n", outer);
}

// The outer loop's variable comes back to the same value.
static void CountInCycles(void) {
  static volatile uint64_t cycles;
  static volatile int phase;
  for (; !released && cycles < UINT64_MAX; ++cycles) {
    for (phase = 0; !released && phase < 2; phase += released ? 0 : 1) {
      for (progress = 0; !released && progress < 20000000;) ++progress;
    }
  }
  printf("%lu %d\n", cycles, phase);
}

// It changes its own code without a call.
static void Generate(void) {
  char* code =
      mmap(NULL, kPage, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(code != MAP_FAILED);
  // mov $0, %eax; again: add $N, %eax; dec %edi; jnz again; ret
  memcpy(code, "\xb8\0\0\0\0\x05\0\0\0\0\xff\xcf\x75\xf7\xc3", 15);
  uint32_t (*const add)(int) = (uint32_t (*)(int))code;
  for (uint32_t step = 0; step < 5000; ++step) {
    memcpy(code + 6, &step, sizeof step);
    progress += add(50000);
  }
  // From here on the code stays as it is.
  while (!released && progress < UINT64_MAX) progress += add(50000);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  void (*const ways[])(void) = {EndSoon,     NeverMeet,     KeepResidue,
                                CountSlowly, CountInCycles, Generate};
  const char* const names[] = {"end-soon",   "never-meet", "residue",
                               "slow-outer", "cycles",     "generate"};
  const pthread_t thread = StartThread(Release, NULL);
  for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) {
    if (strcmp(argv[1], names[i]) == 0) ways[i]();
  }
  Join(thread);
  printf("%lu\n", progress);
  return Done();
}
