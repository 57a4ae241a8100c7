// What the guest programs share. A guest starts in an empty folder and checks itself. It prints
// something that depends on its hidden inputs or its schedule, so that variants which saw different
// ones diverge, and then "ok".

#ifndef MVX_TESTS_GUESTS_GUEST_H_
#define MVX_TESTS_GUESTS_GUEST_H_

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : Fail(__FILE__, __LINE__, #condition))
#define CHECK_FAILS(call, error) CHECK((long)(call) == -1 && errno == (error))

// A variable for the kernel to fill, between guard bytes that Done() checks.
#define GUARDED(type) ((type*)Guarded(sizeof(type)))

enum { kPage = 4096, kGuardSize = 64, kGuardByte = 0xa5, kMaxGuarded = 64 };

static struct {
  unsigned char* start;
  size_t size;
} guarded_blocks[kMaxGuarded];
static int guarded_count;

static inline _Noreturn void Fail(const char* file, int line, const char* condition) {
  dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno: %m)\n", file, line, condition);
  _exit(1);
}

// The block itself starts out as guard bytes too.
static inline void* Guarded(size_t size) {
  unsigned char* block = malloc(size + 2 * kGuardSize);
  CHECK(block != NULL && guarded_count < kMaxGuarded);
  memset(block, kGuardByte, size + 2 * kGuardSize);
  guarded_blocks[guarded_count].start = block + kGuardSize;
  guarded_blocks[guarded_count++].size = size;
  return block + kGuardSize;
}

static inline bool Untouched(const void* start, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    if (((const unsigned char*)start)[i] != kGuardByte) return false;
  }
  return true;
}

static inline int Done(void) {
  for (int i = 0; i < guarded_count; ++i) {
    CHECK(Untouched(guarded_blocks[i].start - kGuardSize, kGuardSize));
    CHECK(Untouched(guarded_blocks[i].start + guarded_blocks[i].size, kGuardSize));
  }
  puts("ok");
  return 0;
}

static inline uint64_t Canary(void) {
  uint64_t canary;
  __asm__("mov %%fs:0x28, %0" : "=r"(canary));
  return canary;
}

// Fills memory with what earlier frames leave on a stack, and what differs between variants.
static inline void LeaveResidue(void* start, size_t size) {
  const uint64_t residue = (uintptr_t)&Fail ^ Canary();
  for (size_t i = 0; i < size; ++i) ((char*)start)[i] = (char)(residue >> (i % 8 * 8));
}

static inline uint64_t Hash(const void* start, size_t size) {
  uint64_t hash = 0;
  for (size_t i = 0; i < size; ++i) hash = hash * 131 + ((const unsigned char*)start)[i];
  return hash;
}

static inline void Put(int fd, const char* text) {
  CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

// Checks that one read yields `text`.
static inline void Expect(int fd, const char* text) {
  char found[256];
  const size_t size = strlen(text);
  CHECK(read(fd, found, size) == (ssize_t)size && memcmp(found, text, size) == 0);
}

// A new file, open for reading and writing at its start.
static inline int FileWith(const char* path, const char* text) {
  const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  Put(fd, text);
  CHECK(lseek(fd, 0, SEEK_SET) == 0);
  return fd;
}

static inline void* MapAnonymous(size_t size, int sharing) {
  void* start = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

static inline pid_t Fork(void) {
  fflush(stdout);
  const pid_t child = fork();
  CHECK(child >= 0);
  return child;
}

// Waits for a child, and returns its status as a shell would.
static inline int Reap(pid_t child) {
  int status;
  CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline pthread_t StartThread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  return thread;
}

static inline void* Join(pthread_t thread) {
  void* result;
  CHECK(pthread_join(thread, &result) == 0);
  return result;
}

// Defines a signal handler, which may use `number`, `info` and `context`.
#define HANDLER(name)                                                                           \
  static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t* info, \
                   __attribute__((unused)) void* context)

static inline void Handle(int number, void (*handler)(int, siginfo_t*, void*), int flags) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  CHECK(sigaction(number, &action, NULL) == 0);
}

// Blocks or unblocks one signal, and returns the set of it.
static inline sigset_t Mask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  CHECK(pthread_sigmask(how, &set, NULL) == 0);
  return set;
}

static inline bool IsBlocked(int number) {
  sigset_t set;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
  return sigismember(&set, number);
}

// Raises SIGALRM again and again, so one of them finds the guest wherever it waits. 0 stops that.
static inline void AlarmEvery(int microseconds) {
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

#endif  // MVX_TESTS_GUESTS_GUEST_H_
