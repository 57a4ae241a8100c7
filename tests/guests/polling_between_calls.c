// A thread that polls gets to see a state that another one never has while it blocks.

#include <sched.h>
#include <stdatomic.h>

#include "tests/guests/guest.h"

static atomic_bool open_now;
static atomic_bool seen;

static void* Alternate(void* unused) {
  while (!seen) {
    open_now = true;
    for (int call = 0; call < 4; ++call) getppid();
    open_now = false;
    sched_yield();
  }
  return unused;
}

int main(void) {
  const pthread_t thread = StartThread(Alternate, NULL);
  long polls = 0;
  while (!open_now) {
    getppid();
    // On one core, it takes a wake-up to pre-empt the other thread.
    if (++polls % 2000 == 0) usleep(20);
  }
  seen = true;
  Join(thread);
  printf("%ld polls\n", polls);
  return Done();
}
