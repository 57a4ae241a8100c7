// What the guests that use named shared memory have in common.

#ifndef MVX_TESTS_SHM_SEGMENT_H_
#define MVX_TESTS_SHM_SEGMENT_H_

#include <setjmp.h>
#include <stddef.h>

#include "tests/guests/guest.h"

// More than it takes for a site to be patched, so that a loop of this many rounds takes both paths.
enum { kRounds = 12 };

static inline int OpenSegment(const char* path, size_t size) {
  const int fd = open(path, O_RDWR | O_CREAT, 0600);
  CHECK(fd >= 0 && ftruncate(fd, size) == 0);
  return fd;
}

static inline void* MapSegment(int fd, size_t size) {
  void* start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

// What the file holds, without the help of any mapping.
static inline char ByteOf(int fd, off_t offset) {
  char byte;
  CHECK(pread(fd, &byte, 1, offset) == 1);
  return byte;
}

static sigjmp_buf after_fault;
static void* volatile fault_address;

static inline void LeaveFault(int number, siginfo_t* info, void* context) {
  (void)context;
  fault_address = info->si_addr;
  siglongjmp(after_fault, number);
}

// The signal that `statement` raises, or 0. LeaveFault has to be its handler.
#define FAULT_OF(statement)                       \
  ({                                              \
    const int raised = sigsetjmp(after_fault, 1); \
    if (raised == 0) statement;                   \
    raised;                                       \
  })

static inline uint64_t Random(void) {
  static uint64_t state = 0x9e3779b97f4a7c15;
  state ^= state << 13;
  state ^= state >> 7;
  state ^= state << 17;
  return state;
}

#endif  // MVX_TESTS_SHM_SEGMENT_H_
