// Single calls that are larger than any ring or allowed lag.

#include <sys/uio.h>

#include "tests/guests/guest.h"

enum { kSize = 100 << 20, kWords = kSize / sizeof(uint64_t) };

int main(void) {
  uint64_t* words = Guarded(kSize);
  const uint64_t step = getpid();
  for (size_t i = 0; i < kWords; ++i) words[i] = i * step;
  const int fd = FileWith("file", "");
  CHECK(unlink("file") == 0 && write(fd, words, kSize) == kSize);

  memset(words, 0, kSize);
  const struct iovec halves[] = {{words + kWords / 2, kSize / 2}, {words, kSize / 2}};
  CHECK(preadv(fd, halves, 2, 0) == kSize);
  for (size_t i = 0; i < kWords; ++i) CHECK(words[(i + kWords / 2) % kWords] == i * step);

  // A large buffer that receives little.
  CHECK(pread(fd, words, kSize, kSize - 8) == 8 && words[0] == (kWords - 1) * step);
  printf("last %lu\n", words[0]);
  return Done();
}
