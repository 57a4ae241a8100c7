// Computations of which a monitor cannot prove that they never end. Another thread or a signal ends
// each, which then prints its result, so every variant has to be pre-empted in the same round.

#include <setjmp.h>

#include "tests/guests/guest.h"

static _Atomic bool released;

static void* Release(void* unused) {
  usleep(5000);
  released = true;
  return unused;
}

HANDLER(Ring) { released = true; }

static uint64_t Interpret(void) {
  static const void* const kSteps[] = {&&add, &&mix, &&test};
  static volatile uint8_t program[] = {0, 1, 0, 0, 2};
  static volatile uint64_t value;
  static volatile size_t next;
add:
  ++value;
  goto* kSteps[program[++next]];
mix:
  value = value * 3;
  goto* kSteps[program[++next]];
test:
  next = 0;
  if (!released) goto* kSteps[program[next]];
  return value;
}

static uint64_t Scatter(void) {
  static volatile uint8_t marks[1000003];
  uint64_t state = 1;
  while (!released) {
    state = state * 6364136223846793005 + 1442695040888963407;
    ++marks[state % sizeof marks];
  }
  return state + Hash((const void*)marks, sizeof marks);
}

static uint64_t UseLibrary(void) {
  uint64_t sum = 0;
  while (!released) {
    char* text = malloc(32 + (size_t)random() % 200);
    CHECK(text != NULL);
    snprintf(text, 32, "%lu", sum);
    sum += strlen(text);
    free(text);
  }
  return sum;
}

static uint64_t ClearMuch(void) {
  static char block[1 << 18];
  uint64_t rounds = 0;
  for (; !released; ++rounds) {
    void* next = block;
    size_t size = sizeof block;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(rounds) : "memory");
  }
  return rounds;
}

static __attribute__((noinline)) void Throw(jmp_buf place) { _longjmp(place, 1); }

// The buffer holds addresses under each variant's own guard.
static uint64_t JumpBack(void) {
  static jmp_buf places[1000];
  static volatile uint64_t rounds;
  for (; !released; ++rounds) {
    if (_setjmp(places[rounds * rounds % 1000]) == 0) Throw(places[rounds * rounds % 1000]);
  }
  return rounds;
}

static uint64_t UseX87(void) {
  static volatile long double sum;
  while (!released) sum = sum + 0.5L;
  return (uint64_t)sum;
}

// All that changes is in a vector register, and the loop could end by itself.
static uint64_t CountInVector(void) {
  double count = 0;
  while (!released && count < 1e15) count += 1;
  return (uint64_t)count;
}

static uint64_t CountInMemory(void) {
  static volatile uint32_t outer;
  static volatile uint32_t inner;
  for (outer = 0; outer < UINT32_MAX; ++outer) {
    for (inner = 0; inner < 3; ++inner) {
      if (released) return outer * 3ULL + inner;
    }
  }
  return 0;
}

int main(void) {
  uint64_t (*const loops[])(void) = {Interpret, Scatter, UseLibrary,    ClearMuch,
                                     JumpBack,  UseX87,  CountInVector, CountInMemory};
  Handle(SIGALRM, Ring, 0);
  for (size_t i = 0; i < sizeof loops / sizeof *loops; ++i) {
    released = false;
    const pthread_t thread = StartThread(Release, NULL);
    printf("%lu\n", loops[i]());
    Join(thread);

    released = false;
    ualarm(5000, 0);
    printf("%lu\n", loops[i]());
    fflush(stdout);
  }
  return Done();
}
