// Maps a file that ends within a page, appends to it, and reads what it has appended.

#include "tests/guests/guest.h"

int main(void) {
  const int fd = FileWith("log", "a");
  const volatile char* view = mmap(NULL, 2 * kPage, PROT_READ, MAP_PRIVATE, fd, 0);
  CHECK(pwrite(fd, "b", 1, 1) == 1 && pwrite(fd, "c", 1, kPage) == 1);
  CHECK(view[kPage] == 'c' && view[1] == 'b');
  return Done();
}
