// Timer signals land anywhere in a run of fast calls, the agent's own code included.

#include <time.h>
#include <ucontext.h>

#include "tests/guests/guest.h"

static volatile long calls;
static volatile int alarms;
static volatile uint64_t landings;

// The handler makes calls of its own, and must see the same moment in every variant.
HANDLER(Record) {
  CHECK(getppid() > 0);
  const ucontext_t* interrupted = context;
  landings = landings * 31 + calls + (interrupted->uc_mcontext.gregs[REG_RIP] & (kPage - 1));
  ++alarms;
}

int main(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  Handle(SIGALRM, Record, SA_RESTART);
  AlarmEvery(3000);
  for (; alarms < 100; ++calls) {
    const long sent = calls;
    long received;
    struct timespec now;
    CHECK(write(ends[1], &sent, sizeof sent) == sizeof sent);
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    CHECK(read(ends[0], &received, sizeof received) == sizeof received && received == sent);
  }
  AlarmEvery(0);
  printf("%ld rounds, landings %lx\n", calls, landings);
  return Done();
}
