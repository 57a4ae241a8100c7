// Masks, actions and timers are set so often that the agent takes over, while signals keep coming.

#include <x86intrin.h>

#include "tests/guests/guest.h"

enum { kRounds = 3000, kMostAlarms = 300 };

static volatile bool guarded;
static volatile int alarms;
static volatile int notes;

HANDLER(Alarm) {
  CHECK(!guarded);
  // A busy host may take longer over each than the timer does.
  if (++alarms == kMostAlarms) AlarmEvery(0);
}
HANDLER(Note) { ++notes; }
HANDLER(NoteTwice) { notes += 2; }

int main(void) {
  sigset_t all;
  sigfillset(&all);
  Handle(SIGALRM, Alarm, SA_RESTART);
  Handle(SIGSEGV, Note, 0);
  AlarmEvery(500);
  for (int round = 0; round < kRounds; ++round) {
    sigset_t before;
    CHECK(sigprocmask(SIG_BLOCK, &all, &before) == 0 && !sigismember(&before, SIGALRM));
    guarded = true;
    const bool twice = round / 100 % 2;
    struct sigaction found;
    Handle(SIGUSR1, twice ? NoteTwice : Note, 0);
    CHECK(sigaction(SIGUSR1, NULL, &found) == 0 &&
          found.sa_sigaction == (twice ? NoteTwice : Note));
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {30, 0}}, NULL) == 0);
    // mvx traps this instruction, and the kernel would unblock that signal and reset its handler.
    if (round % 64 == 0) CHECK(__rdtsc() != 0 && IsBlocked(SIGSEGV));
    const int noted = notes;
    const bool raises = round % 37 == 0;
    if (raises) CHECK(raise(SIGUSR1) == 0 && notes == noted);
    guarded = false;
    CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
    CHECK(notes == noted + (raises ? 1 + twice : 0));
  }
  AlarmEvery(0);
  const int noted = notes;
  CHECK(raise(SIGSEGV) == 0 && notes == noted + 1);
  printf("%d alarms\n", alarms);
  return Done();
}
