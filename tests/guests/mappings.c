// Anonymous memory that is placed, split, grown, moved and dropped, and the program break.

#include "tests/guests/guest.h"

static void Break(void) {
  char* start = sbrk(0);
  CHECK(sbrk(100 * kPage) == start);
  start[99 * kPage] = 1;
  CHECK(brk(start) == 0 && sbrk(100 * kPage) == start && start[99 * kPage] == 0);
  CHECK(brk(start) == 0);
}

int main(void) {
  Break();
  const int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  char* block = MapAnonymous(4 * kPage, MAP_PRIVATE);
  memset(block, 7, 4 * kPage);
  CHECK_FAILS(mmap(block, kPage, PROT_READ, fixed, -1, 0), EEXIST);
  CHECK(munmap(block + 2 * kPage, kPage) == 0);
  CHECK_FAILS(mprotect(block + 2 * kPage, kPage, PROT_READ), ENOMEM);
  CHECK(mmap(block + 2 * kPage, kPage, PROT_READ, fixed, -1, 0) == block + 2 * kPage);
  CHECK(block[2 * kPage] == 0 && block[3 * kPage] == 7);

  CHECK_FAILS(mremap(block, 2 * kPage, 1000 * kPage, 0), ENOMEM);
  char* moved = mremap(block, 2 * kPage, 1000 * kPage, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED && moved != block && moved[kPage] == 7 && moved[999 * kPage] == 0);
  CHECK(mremap(moved, 1000 * kPage, 2 * kPage, 0) == moved);
  CHECK(madvise(moved, kPage, MADV_DONTNEED) == 0 && moved[0] == 0 && moved[kPage] == 7);

  // Runtimes reserve far more than they use.
  const size_t vast = (size_t)32 << 30;
  char* reserved = mmap(NULL, vast, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(reserved != MAP_FAILED && mprotect(reserved + vast / 2, kPage, PROT_READ) == 0);
  CHECK(reserved[vast / 2] == 0 && munmap(reserved, vast) == 0);

  // Only code moves between variants, so these may be shown.
  printf("%p %p %p\n", block, moved, sbrk(0));
  return Done();
}
