// Reads the clock while mvx has patched every rdtsc, and then runs rdtsc in code that has no patch.
// All that it prints is a hidden input. usage: busy_clock WAY

#include <time.h>
#include <x86intrin.h>

#include "tests/guests/guest.h"

typedef uint64_t (*Reader)(void);

// It has a page to itself.
uint64_t ReadCounter(void);
__asm__(
    ".text; .balign 4096; ReadCounter: .cfi_startproc\n"
    "rdtsc; ret\n"
    ".cfi_endproc; .balign 4096");
extern const char __executable_start[];

static const char kReader[] = {0x0f, 0x31, (char)0xc3};
static Reader later;
static int wake[2];

static int64_t Now(clockid_t clock) {
  struct timespec now;
  CHECK(clock_gettime(clock, &now) == 0);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool IsPatched(void) { return ((const volatile char*)ReadCounter)[1] != kReader[1]; }

static void CheckClocks(void) {
  for (int i = 0; i < 10; ++i) {
    struct timeval day;
    const int64_t before = Now(CLOCK_REALTIME);
    CHECK(gettimeofday(&day, NULL) == 0);
    const int64_t microseconds = day.tv_sec * 1000000 + day.tv_usec;
    CHECK(before / 1000 <= microseconds && microseconds <= Now(CLOCK_REALTIME) / 1000);
    CHECK_FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, 8), EFAULT);
    CHECK_FAILS(syscall(SYS_clock_gettime, 31, &day), EINVAL);
    unsigned core;
    printf("%ld %ld %lu %llu\n", microseconds, Now(CLOCK_THREAD_CPUTIME_ID), ReadCounter(),
           __rdtscp(&core));
  }
}

static void* Wait(__attribute__((unused)) void* none) {
  // After a few rounds it waits inside the agent.
  for (char order = 0; order != '!';) {
    CHECK(read(wake[0], &order, 1) == 1);
    printf("%lu\n", later());
  }
  return NULL;
}

static void Order(const char* order) {
  Put(wake[1], order);
  usleep(2000);
}

static Reader GenerateFrom(const char* bytes, size_t size) {
  void* code = memcpy(MapAnonymous(kPage, MAP_PRIVATE), bytes, size);
  CHECK(mprotect(code, kPage, PROT_READ | PROT_EXEC) == 0);
  return (Reader)code;
}

static Reader Generate(void) { return GenerateFrom(kReader, sizeof kReader); }

static Reader MapAgain(const char* program) {
  void* code = mmap(NULL, kPage, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(program, O_RDONLY),
                    (const char*)ReadCounter - __executable_start);
  CHECK(code != MAP_FAILED);
  return (Reader)code;
}

static Reader MapData(const char* program) {
  static char reader[] = "\x0f\x31\xc3 among the variables";
  const int fd = open(program, O_RDONLY);
  const size_t size = lseek(fd, 0, SEEK_END);
  void* file = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
  CHECK(file != MAP_FAILED);
  return (Reader)memmem(file, size, reader, sizeof reader);
}

// mvx hides rdrand, so generated code must not see it either.
static void CheckGeneratedCpuid(void) {
  // push %rbx; mov $1, %eax; cpuid; mov %ecx, %eax; pop %rbx; ret
  static const char kFeatures[] = "\x53\xb8\x01\0\0\0\x0f\xa2\x89\xc8\x5b\xc3";
  CHECK(!(GenerateFrom(kFeatures, sizeof kFeatures)() >> 30 & 1));
}

int main(int argc, char** argv) {
  CHECK(argc == 2 && pipe(wake) == 0);
  const char* way = argv[1];
  if (strcmp(way, "executed") == 0) return printf("%lu\n", ReadCounter()) < 0 || Done();
  later = strcmp(way, "generated-before") == 0 ? Generate() : ReadCounter;
  const pthread_t thread = StartThread(Wait, NULL);
  CHECK(IsPatched());
  CheckClocks();
  for (int i = 0; i < 5; ++i) Order(".");

  fflush(stdout);
  if (strcmp(way, "exec") == 0) execl(argv[0], argv[0], "executed", NULL);
  if (strcmp(way, "fork") == 0) {
    const pid_t child = Fork();
    if (child == 0) _exit(dprintf(STDOUT_FILENO, "%lu\n", Generate()()) < 0);
    CHECK(Reap(child) == 0);
  }
  if (strcmp(way, "generated") == 0) later = Generate();
  if (strcmp(way, "mapped") == 0) later = MapAgain(argv[0]);
  if (strcmp(way, "data") == 0) later = MapData(argv[0]);
  if (strcmp(way, "dropped") == 0) {
    CHECK(madvise(ReadCounter, kPage, MADV_DONTNEED) == 0 && !IsPatched());
    Order(".");
  }
  printf("%lu\n", later());
  Order("!");
  Join(thread);
  CheckClocks();
  CheckGeneratedCpuid();
  return Done();
}
