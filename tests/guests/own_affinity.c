// A new program has the cores of the one that started it, and passes them on, though the monitor
// narrows them while it is loaded. It also learns the same of the processor as the first.

#include <sched.h>
#include <spawn.h>

#include "tests/guests/guest.h"

enum { kPrograms = 4, kTextSize = 256 };

static void Describe(char* text) {
  cpu_set_t cores;
  CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
  snprintf(text, kTextSize, "%lx %ld %ld %d", Hash(&cores, sizeof cores),
           sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE),
           __builtin_cpu_supports("avx2"));
}

static bool IsAs(const char* expected) {
  char own[kTextSize];
  Describe(own);
  return strcmp(own, expected) == 0;
}

static void StartPrograms(char* path) {
  char text[kTextSize];
  Describe(text);
  for (int i = 0; i < kPrograms; ++i) {
    pid_t child;
    CHECK(posix_spawn(&child, path, NULL, NULL, (char*[]){path, text, NULL}, environ) == 0);
    cpu_set_t own;
    cpu_set_t childs;
    CHECK(sched_getaffinity(0, sizeof own, &own) == 0);
    CHECK(sched_getaffinity(child, sizeof childs, &childs) == 0 && CPU_EQUAL(&own, &childs));
    CHECK(Reap(child) == 0);
  }
}

int main(int argc, char** argv) {
  if (argc == 2) {
    const pid_t child = Fork();
    return !IsAs(argv[1]) || (child != 0 && Reap(child) != 0);
  }
  StartPrograms(argv[0]);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  StartPrograms(argv[0]);
  printf("process %d\n", getpid());
  return Done();
}
