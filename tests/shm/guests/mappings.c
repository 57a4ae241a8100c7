// A segment through fork, mprotect, munmap, mremap, msync and changes of its file's size.

#include "tests/shm/segment.h"

static void Protect(int fd) {
  volatile char* shared = MapSegment(fd, 3 * kPage);
  shared[kPage] = 'p';
  CHECK(mprotect((char*)shared + kPage, kPage, PROT_READ) == 0);
  for (int i = 0; i < kRounds; ++i) {
    for (int page = 0; page < 3; ++page) {
      CHECK(FAULT_OF(shared[page * kPage + 1] = 'a' + i) == (page == 1 ? SIGSEGV : 0));
    }
    CHECK(fault_address == shared + kPage + 1 && ByteOf(fd, 2 * kPage + 1) == 'a' + i);
  }
  CHECK(shared[kPage] == 'p' && ByteOf(fd, kPage + 1) == 0);
  CHECK(mprotect((char*)shared, 3 * kPage, PROT_NONE) == 0 && FAULT_OF((void)shared[0]) == SIGSEGV);
  CHECK(mprotect((char*)shared, 3 * kPage, PROT_READ | PROT_WRITE) == 0);

  CHECK(munmap((char*)shared + kPage, kPage) == 0 && FAULT_OF((void)shared[kPage]) == SIGSEGV);
  shared[2 * kPage] = 'u';
  CHECK(msync((char*)shared + 2 * kPage, kPage, MS_SYNC) == 0 && ByteOf(fd, 2 * kPage) == 'u');
  CHECK_FAILS(msync((char*)shared, 3 * kPage, MS_SYNC), ENOMEM);
  CHECK(mlock((char*)shared, kPage) == 0);

  // Private memory takes the place of a part.
  CHECK(mmap((char*)shared, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0) == shared);
  shared[0] = 'x';
  CHECK(ByteOf(fd, 0) == 0 && munmap((char*)shared, 3 * kPage) == 0);

  char* reading = mmap(NULL, kPage, PROT_READ, MAP_SHARED, open("file", O_RDONLY), 0);
  CHECK(pwrite(fd, "later", 6, 0) == 6 && strcmp(reading, "later") == 0);
  CHECK_FAILS(mprotect(reading, kPage, PROT_READ | PROT_WRITE), EACCES);
}

static void Resize(int fd) {
  CHECK(ftruncate(fd, kPage) == 0);
  volatile char* shared = MapSegment(fd, kPage);
  shared[7] = 'r';
  shared = mremap((char*)shared, kPage, 64 * kPage, MREMAP_MAYMOVE);
  CHECK(shared != MAP_FAILED && shared[7] == 'r');
  for (int i = 0; i < kRounds; ++i) {
    CHECK(FAULT_OF((void)shared[kPage + 5]) == SIGBUS && fault_address == shared + kPage + 5);
    CHECK(FAULT_OF(memset((char*)shared + 100, 'm', kPage + i)) == SIGBUS);
    CHECK(ftruncate(fd, 2 * kPage) == 0);
    shared[kPage + 5] = 'g';
    CHECK(shared[kPage + 5] == 'g' && ftruncate(fd, kPage) == 0);
    CHECK(FAULT_OF(shared[kPage] = 1) == SIGBUS);
  }
  volatile char* twin = mremap((char*)shared, 0, kPage, MREMAP_MAYMOVE);
  CHECK(twin != MAP_FAILED && mremap((char*)shared, 64 * kPage, kPage, 0) == shared);
  twin[9] = 't';
  CHECK(shared[9] == 't');
}

// The same pages twice in a row, as ring buffers have them.
static void Ring(void) {
  const int fd = memfd_create("ring", 0);
  CHECK(ftruncate(fd, kPage) == 0);
  char* ring = MapAnonymous(2 * kPage, MAP_PRIVATE);
  for (char* half = ring; half < ring + 2 * kPage; half += kPage) {
    CHECK(mmap(half, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == half);
  }
  *(volatile uint64_t*)(ring + kPage - 4) = 0x6867666564636261;
  CHECK(ByteOf(fd, kPage - 1) == 'd' && ByteOf(fd, 0) == 'e');
  CHECK(madvise(ring, kPage, MADV_REMOVE) == 0 && *(volatile char*)ring == 0);
}

int main(void) {
  Handle(SIGSEGV, LeaveFault, 0);
  Handle(SIGBUS, LeaveFault, 0);
  const int fd = OpenSegment("file", 3 * kPage);
  Protect(fd);
  Resize(fd);
  Ring();

  volatile int* shared = MapSegment(fd, kPage);
  const pid_t child = Fork();
  if (child == 0) {
    *shared = getpid();
    _exit(munmap((int*)shared, kPage));
  }
  CHECK(Reap(child) == 0 && *shared == child);
  printf("%d\n", *shared);
  return Done();
}
