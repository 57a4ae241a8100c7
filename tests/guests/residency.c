// mincore writes one byte for each page, also for the last one in part.

#include "tests/guests/guest.h"

int main(void) {
  char* pages = MapAnonymous(4 * kPage, MAP_PRIVATE);
  pages[2 * kPage] = 1;
  unsigned char* resident = Guarded(3);
  CHECK(mincore(pages, 2 * kPage + 1, resident) == 0 && resident[2] == 1);
  printf("resident %d %d\n", resident[0], resident[1]);

  CHECK(mincore((void*)((uintptr_t)&Fail & -kPage), 1, resident) == 0 && resident[0] <= 1);
  CHECK_FAILS(mincore(pages + 1, kPage, resident), EINVAL);
  CHECK(munmap(pages, 4 * kPage) == 0);
  CHECK_FAILS(mincore(pages, kPage, resident), ENOMEM);
  return Done();
}
