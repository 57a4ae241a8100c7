// Loops that wait without a system call, and whose branches and addresses depend on what they
// compute. Each prints its results, so every variant has to leave it in the same round.

#include <setjmp.h>

#include "tests/guests/guest.h"

static _Atomic bool released;
static uint64_t table[256];

static void* Release(void* unused) {
  usleep(5000);
  released = true;
  return unused;
}

HANDLER(Ring) { released = true; }

static __attribute__((noinline)) uint64_t Mix(uint64_t value) {
  return (value ^ value >> 29) * 6364136223846793005 + 1;
}

static uint64_t CountRarely(void) {
  static volatile uint64_t millions;
  uint64_t rounds = 0;
  while (!released) {
    if (++rounds % 1000000 == 0) ++millions;
  }
  return rounds + millions;
}

static uint64_t Collatz(void) {
  uint64_t longest = 0;
  uint64_t start = 1;
  for (; !released; ++start) {
    uint64_t length = 0;
    for (uint64_t value = start; value != 1; ++length)
      value = value % 2 == 0 ? value / 2 : 3 * value + 1;
    if (length > longest) longest = length;
  }
  return longest + start;
}

static uint64_t CallFromTwoPlaces(void) {
  uint64_t one = 1;
  uint64_t other = 2;
  while (!released) {
    one = Mix(one);
    if (one >> 60 == 0) other = Mix(other + one);
  }
  return one ^ other;
}

static uint64_t FillAtRandom(void) {
  uint64_t value = 1;
  while (!released) {
    value = Mix(value) + table[value >> 56];
    ++table[value >> 20 & 255];
  }
  return value;
}

static uint64_t FillInOrder(void) {
  uint64_t value = 1;
  while (!released) {
    for (size_t i = 0; i < 40; ++i) table[i] += value = Mix(value);
  }
  return value;
}

// Only the index, and zeros that pass through a vector register, say that each lock is free.
static uint64_t LockInOrder(void) {
  static pthread_mutex_t locks[3];
  static volatile uint64_t taken;
  while (!released) {
    for (volatile int i = 0; i < 3; ++i, ++taken) {
      CHECK(pthread_mutex_init(&locks[i], NULL) == 0);
      CHECK(pthread_mutex_trylock(&locks[i]) == 0 && pthread_mutex_unlock(&locks[i]) == 0);
    }
  }
  return taken;
}

// The index's type allows more than the array has, and so takes in the frame's canary.
static __attribute__((noinline, stack_protect)) uint64_t GoRound(void) {
  volatile uint8_t ring[100] = {};
  for (uint8_t i = 0; !released; i = i == 99 ? 0 : i + 1) ++ring[i];
  return ring[3];
}

// Both words look like addresses of data.
static uint64_t CountBesideConstant(void) {
  static volatile struct {
    _Alignas(8) uint32_t count;
    uint32_t port;
  } server = {0, 30000};
  while (!released) server.count += drand48() < 0.5;
  return server.count + server.port + lrand48();
}

static sigjmp_buf escape;
HANDLER(Escape) { siglongjmp(escape, 1); }

static uint64_t EndByFault(void) {
  static volatile uint32_t sum;
  Handle(SIGFPE, Escape, 0);
  if (sigsetjmp(escape, 1) != 0) return sum;
  for (uint32_t divisor = 10000000;; --divisor) sum += 1000 / divisor;
}

// Nothing keeps this one going, so it must not be taken for a loop that waits.
static uint64_t EndAlone(void) {
  uint64_t value = 1;
  for (int i = 0; i < 20000000 && value != 0; ++i) value = Mix(value);
  return value;
}

static void Print(uint64_t result) {
  for (size_t i = 0; i < sizeof table / sizeof *table; ++i) result = Mix(result) + table[i];
  printf("%lx\n", result);
  fflush(stdout);
}

int main(void) {
  uint64_t (*const loops[])(void) = {CountRarely, Collatz,    CallFromTwoPlaces,   FillAtRandom,
                                     FillInOrder, GoRound,    CountBesideConstant, EndByFault,
                                     EndAlone,    LockInOrder};
  Handle(SIGALRM, Ring, 0);
  for (size_t i = 0; i < sizeof loops / sizeof *loops; ++i) {
    released = false;
    const pthread_t partner = StartThread(Release, NULL);
    Print(loops[i]());
    Join(partner);

    released = false;
    AlarmEvery(5000);
    const uint64_t result = loops[i]();
    AlarmEvery(0);
    Print(result);
  }
  return Done();
}
