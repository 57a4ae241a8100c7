// Maps a file until that fails, and then uses its first and last mappings.

#include "tests/guests/guest.h"

int main(void) {
  const int file = open("segment", O_RDWR | O_CREAT, 0600);
  CHECK(file >= 0 && write(file, "x", 1) == 1);
  char* first = NULL;
  char* last = NULL;
  for (char* next; (next = mmap(NULL, kPage, PROT_READ, MAP_SHARED, file, 0)) != MAP_FAILED;) {
    last = next;
    if (first == NULL) first = next;
  }
  CHECK(errno == ENOMEM && last != NULL && *first == 'x' && *last == 'x');
  CHECK(munmap(last, kPage) == 0);
  CHECK(mmap(NULL, kPage, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
  return Done();
}
