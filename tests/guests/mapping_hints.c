// A hint may be any number, also one that happens to lie in some variant's code.

#include "tests/guests/guest.h"

int main(void) {
  int honoured = 0;
  for (uintptr_t hint = 1UL << 36; hint < 0x500000000000; hint += 1UL << 36) {
    char* start = mmap((void*)hint, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && *start == 0 && munmap(start, kPage) == 0);
    honoured += start == (char*)hint;
  }
  printf("%d honoured\n", honoured);
  return Done();
}
