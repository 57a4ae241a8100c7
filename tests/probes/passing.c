// Uses up its time slice, and is then in a brief state that spans a query and an access to a shared
// mapping. Prints in how many of 100 rounds another thread has seen that state.

#include "tests/guests/guest.h"

enum { kRounds = 100 };

static _Atomic bool is_brief;
static _Atomic int round_number;
static int sightings;

static void* Look(void* unused) {
  for (int seen_in = -1; round_number < kRounds; sched_yield()) {
    if (!is_brief || seen_in == round_number) continue;
    seen_in = round_number;
    ++sightings;
  }
  return unused;
}

int main(void) {
  const int file = open("segment", O_RDWR | O_CREAT, 0600);
  CHECK(file >= 0 && ftruncate(file, kPage) == 0);
  const volatile char* shared = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(shared != MAP_FAILED);
  const pthread_t other = StartThread(Look, NULL);
  for (; round_number < kRounds; ++round_number) {
    for (volatile int step = 0; step < 10000000; ++step) continue;
    is_brief = true;
    CHECK(getppid() > *shared);
    is_brief = false;
    CHECK(lseek(file, 0, SEEK_SET) == 0);
  }
  Join(other);
  printf("%d\n", sightings);
  return 0;
}
