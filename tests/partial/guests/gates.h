// What the guests for partial execution share. Each names its gate Gate and its trusted callee
// Trusted, checks itself, and shows on which side it is by printing an address of its own: that
// goes unnoticed outside gates, and is a divergence inside.

#ifndef MVX_TESTS_PARTIAL_GUESTS_GATES_H_
#define MVX_TESTS_PARTIAL_GUESTS_GATES_H_

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif
#define CHECK(condition) ((condition) ? (void)0 : Fail(__LINE__, #condition))

enum { kPage = 4096 };

// NOLINTBEGIN(modernize-use-nullptr): C includes this too.

static inline __attribute__((noreturn)) void Fail(int line, const char* condition) {
  dprintf(STDERR_FILENO, "line %d: failed: %s (errno: %m)\n", line, condition);
  _exit(1);
}

// Unlike stdio it does not allocate, and so needs no pointer of libc's translated.
static inline void Print(const char* label, uint64_t value) {
  char line[64];
  const int size = snprintf(line, sizeof line, "%s %#lx\n", label, value);
  CHECK(write(STDOUT_FILENO, line, size) == size);
}

static SEPARATE __attribute__((unused)) void Outside(void) { Print("outside", (uintptr_t)Outside); }

// Prints the address only if $PROBE is this number.
static SEPARATE __attribute__((unused)) void Inside(int probe) {
  const char* chosen = getenv("PROBE");
  if (chosen != NULL && strtol(chosen, NULL, 10) == probe) Print("leaked", (uintptr_t)Inside);
}

// Has followers compare a value.
static inline void Show(uint64_t value) { Print("value", value); }

static inline uint64_t Sum(const void* bytes, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size; ++i) sum = sum * 31 + ((const unsigned char*)bytes)[i];
  return sum;
}

static inline char* Map(size_t size, int flags) {
  void* bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  CHECK(bytes != MAP_FAILED);
  return (char*)bytes;
}

static inline void ExpectExit(pid_t child, int code) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == code);
}

static inline int Done(void) { return dprintf(STDOUT_FILENO, "ok\n") < 0; }

// NOLINTEND(modernize-use-nullptr)

#endif  // MVX_TESTS_PARTIAL_GUESTS_GATES_H_
