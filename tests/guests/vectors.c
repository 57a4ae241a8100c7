// Scattered reads and gathered writes, with empty, partly filled and very many parts.

#include <limits.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

int main(void) {
  const int fd = FileWith("file", "");
  const struct iovec words[] = {{"abc", 3}, {NULL, 0}, {"defgh", 5}};
  CHECK(writev(fd, words, 3) == 8);

  char* head = Guarded(2);
  char* middle = Guarded(10);
  char* tail = Guarded(4);
  const struct iovec parts[] = {{head, 2}, {NULL, 0}, {middle, 10}, {tail, 4}};
  CHECK(preadv(fd, parts, 4, 1) == 7);
  CHECK(memcmp(head, "bc", 2) == 0 && memcmp(middle, "defgh", 5) == 0);
  CHECK(Untouched(middle + 5, 5) && Untouched(tail, 4));

  static char noise[IOV_MAX];
  static struct iovec bytes[IOV_MAX + 1];
  char* reversed = Guarded(IOV_MAX);
  CHECK(getrandom(noise, IOV_MAX, 0) == IOV_MAX);
  for (int i = 0; i < IOV_MAX; ++i) bytes[i] = (struct iovec){&noise[i], 1};
  CHECK(pwritev2(fd, bytes, IOV_MAX, 8, 0) == IOV_MAX);
  for (int i = 0; i < IOV_MAX; ++i) bytes[i].iov_base = &reversed[IOV_MAX - 1 - i];
  CHECK(readv(fd, bytes, IOV_MAX) == IOV_MAX);
  for (int i = 0; i < IOV_MAX; ++i) CHECK(noise[i] == reversed[IOV_MAX - 1 - i]);
  CHECK_FAILS(readv(fd, bytes, IOV_MAX + 1), EINVAL);

  printf("noise %lx\n", Hash(reversed, IOV_MAX));
  return Done();
}
