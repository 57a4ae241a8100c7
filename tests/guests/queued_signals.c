// Real-time signals arrive in order with their values, and ordinary ones merge.

#include "tests/guests/guest.h"

enum { kQueued = 50 };

static char targets[kQueued];
static volatile int queued;
static volatile int merged;
static volatile pid_t sender;

// The value is an address in the executable, so it differs between variants.
HANDLER(TakeQueued) {
  CHECK(info->si_code == SI_QUEUE && info->si_value.sival_ptr == &targets[queued]);
  sender = info->si_pid;
  ++queued;
}

HANDLER(TakeMerged) { ++merged; }

int main(void) {
  Handle(SIGRTMIN, TakeQueued, 0);
  Handle(SIGUSR1, TakeMerged, 0);
  Mask(SIG_BLOCK, SIGRTMIN);
  Mask(SIG_BLOCK, SIGUSR1);
  const pid_t child = Fork();
  if (child == 0) {
    for (int i = 0; i < kQueued; ++i) {
      CHECK(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_ptr = &targets[i]}) == 0);
      CHECK(kill(getppid(), SIGUSR1) == 0);
    }
    return 0;
  }
  CHECK(Reap(child) == 0 && queued == 0 && merged == 0);

  // All that is pending is delivered before the call that unblocks it returns.
  Mask(SIG_UNBLOCK, SIGRTMIN);
  CHECK(queued == kQueued && sender == child);
  Mask(SIG_UNBLOCK, SIGUSR1);
  CHECK(merged == 1);
  printf("from %d\n", sender);
  return Done();
}
