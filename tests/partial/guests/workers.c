// Forked workers that share memory and enter gates, and gates that fork, spawn and exit.

#include <spawn.h>

#include "tests/partial/guests/gates.h"

enum { kWorkers = 3, kRounds = 20, kLargeSize = 1 << 20 };
enum Job { kCount, kRead, kWrite, kFork, kSpawn, kExit };

// The large block is not migrated until a gate touches it.
static uint64_t* small;
static uint64_t* large;

static void Farewell(void) { Inside(3); }

SEPARATE pid_t Gate(enum Job job) {
  pid_t child = 0;
  switch (job) {
    case kCount:
      // Others count outside meanwhile.
      Show(__atomic_add_fetch(small, 1, __ATOMIC_SEQ_CST));
      break;
    case kRead:
      Show(large[5000]);
      Inside(1);
      break;
    case kWrite:
      CHECK(write(STDOUT_FILENO, large, 7) == 7);
      break;
    case kFork:
      child = fork();
      if (child == 0) Inside(2);
      Show(child == 0);
      break;
    case kSpawn:
      CHECK(posix_spawnp(&child, "true", NULL, NULL, (char*[]){"true", NULL}, environ) == 0);
      ExpectExit(child, 0);
      break;
    case kExit:
      exit(3);
  }
  return child;
}

static void Work(int number) {
  for (int round = 0; round < kRounds; ++round) {
    Gate(kCount);
    for (int i = 0; i < 1000; ++i) __atomic_add_fetch(small, 1, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&large[5000], 1, __ATOMIC_SEQ_CST);
    if (round > kRounds / 2 && number > 0) Gate(number == 1 ? kRead : kWrite);
  }
  Outside();
  atexit(Farewell);
  Gate(kExit);
}

int main(void) {
  small = (uint64_t*)Map(kPage, MAP_SHARED);
  large = memcpy(Map(kLargeSize, MAP_SHARED), "shared\n", 8);
  pid_t workers[kWorkers];
  for (int i = 0; i < kWorkers; ++i) {
    if ((workers[i] = fork()) == 0) Work(i);
  }
  for (int i = 0; i < kWorkers; ++i) ExpectExit(workers[i], 3);
  CHECK(*small == kWorkers * kRounds * 1001 && large[5000] == kWorkers * kRounds);

  const pid_t child = Gate(kFork);
  Outside();
  if (child == 0) _exit(4);
  ExpectExit(child, 4);
  Gate(kSpawn);
  return Done();
}
