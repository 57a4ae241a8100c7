// Handlers, masks and signal stacks that are set up outside hold inside, and the other way round.

#include <sys/time.h>

#include "tests/partial/guests/gates.h"

static volatile sig_atomic_t handled;
static char* signal_stack;

static void First(int signal) {
  const char here = 0;
  Show((uintptr_t)&here - (uintptr_t)signal_stack < 16 * kPage);
  Inside(1);
  handled = signal;
}

static void Second(int signal) { handled = -signal; }

SEPARATE void Gate(int step) {
  char byte = 0;
  int ends[2];
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  Show(sigismember(&mask, SIGUSR2));
  if (step == 0) raise(SIGUSR1);
  if (step == 1) signal(SIGUSR1, Second);
  if (step == 2) {
    CHECK(pipe(ends) == 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  }
  Show(handled);
}

static void EnterGate(int signal) {
  Outside();
  Gate(signal);
  Outside();
}

int main(void) {
  signal_stack = Map(16 * kPage, MAP_PRIVATE);
  CHECK(sigaltstack(&(stack_t){signal_stack, 0, 16 * kPage}, NULL) == 0);
  const struct sigaction first = {.sa_handler = First, .sa_flags = SA_ONSTACK};
  for (int round = 0; round < 2; ++round) {
    sigaction(SIGUSR1, &first, NULL);
    Gate(0);
    CHECK(handled == SIGUSR1);
    Gate(1);
    raise(SIGUSR1);
    CHECK(handled == -SIGUSR1);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_BLOCK, &mask, NULL);
  }
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = Second}, NULL);
  Gate(2);

  signal(SIGHUP, EnterGate);
  raise(SIGHUP);

  // Outside, a signal reaches a loop that never repeats its state and makes no call.
  handled = 0;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 1000}}, NULL);
  for (volatile uint64_t rounds = 0; handled == 0;) ++rounds;
  return Done();
}
