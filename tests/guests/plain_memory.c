// Memory is mapped, protected, dropped and unmapped so often that the agent takes over.

#include <setjmp.h>

#include "tests/guests/guest.h"

enum { kRounds = 300, kPages = 8 };

static sigjmp_buf before_fault;

HANDLER(Escape) { siglongjmp(before_fault, 1); }

static bool IsWritable(volatile char* byte) {
  if (sigsetjmp(before_fault, 1) != 0) return false;
  *byte = 1;
  return true;
}

static void* Churn(void* file) {
  for (int round = 0; round < kRounds; ++round) {
    char* pages = MapAnonymous(kPages * kPage, MAP_PRIVATE);
    CHECK(pages[0] == 0 && pages[kPages * kPage - 1] == 0);
    memset(pages, 1, kPages * kPage);
    CHECK(madvise(pages + kPage, kPage, MADV_DONTNEED) == 0 && pages[kPage] == 0 && pages[0] == 1);
    CHECK(mprotect(pages + 2 * kPage, kPage, PROT_READ) == 0);
    CHECK(munmap(pages, kPage) == 0);
    CHECK_FAILS(munmap(pages + kPage + 1, kPage), EINVAL);
    // The monitor has to take back a range in which it has put a file.
    if (file != NULL && round % 10 == 9) {
      CHECK(!IsWritable(pages + 2 * kPage) && IsWritable(pages + 3 * kPage));
      char* view = mmap(pages + kPage, kPage, PROT_READ, MAP_PRIVATE | MAP_FIXED, *(int*)file, 0);
      CHECK(madvise(view, kPage, MADV_DONTNEED) == 0 && strcmp(view, "text") == 0);
    }
    CHECK(munmap(pages + kPage, (kPages - 1) * kPage) == 0);
  }
  return NULL;
}

int main(void) {
  Handle(SIGSEGV, Escape, 0);
  int file = FileWith("file", "text");
  const pthread_t other = StartThread(Churn, NULL);
  Churn(&file);
  Join(other);

  char* kept = MapAnonymous(kPage, MAP_PRIVATE);
  kept[0] = 7;
  const pid_t child = Fork();
  if (child == 0) return Churn(&file) != NULL || kept[0] != 7 || munmap(kept, kPage) != 0;
  CHECK(Reap(child) == 0 && kept[0] == 7);
  printf("child %d\n", child);
  return Done();
}
