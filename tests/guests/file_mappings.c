// Mappings of files that followers have never seen.

#include <sys/random.h>

#include "tests/guests/guest.h"

static char* Map(int fd, size_t size, int protection, int sharing, off_t offset) {
  char* start = mmap(NULL, size, protection, sharing, fd, offset);
  CHECK(start != MAP_FAILED);
  return start;
}

int main(void) {
  static char noise[3 * kPage + 100];
  const int fd = FileWith("file", "");
  CHECK(getrandom(noise, sizeof noise, 0) == sizeof noise);
  CHECK(write(fd, noise, sizeof noise) == sizeof noise);

  char* tail = Map(fd, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, kPage);
  CHECK(memcmp(tail, noise + kPage, 2 * kPage + 100) == 0 && tail[2 * kPage + 100] == 0);
  char byte;
  tail[0] ^= 1;
  CHECK(pread(fd, &byte, 1, kPage) == 1 && byte == noise[kPage]);
  CHECK(madvise(tail, kPage, MADV_DONTNEED) == 0 && tail[0] == noise[kPage]);

  // A new mapping shows the file as it is now, and outlives its name and its descriptor.
  CHECK(pwrite(fd, "changed", 7, 0) == 7);
  const char* head = Map(open("file", O_RDONLY), kPage, PROT_READ, MAP_SHARED, 0);
  CHECK(unlink("file") == 0 && close(fd) == 0 && memcmp(head, "changed", 7) == 0);

  CHECK(Map(open("/dev/zero", O_RDONLY), kPage, PROT_READ, MAP_PRIVATE, 0)[5] == 0);
  CHECK_FAILS(mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, fd + 50, 0), EBADF);

  printf("noise %lx\n", Hash(tail, 3 * kPage));
  return Done();
}
