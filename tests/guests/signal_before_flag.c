// A signal that comes while its thread waits for the turn is handled before that thread can see
// what the sender did afterwards.

#include <sched.h>

#include "tests/guests/guest.h"

enum { kRounds = 30 };

static _Atomic int sent;
static _Atomic int handled;
static _Atomic int seen;
static pthread_t receiver;

HANDLER(Count) { ++handled; }

static void* Send(void* unused) {
  for (int round = 1; round <= kRounds; ++round) {
    usleep(100);
    CHECK(pthread_kill(receiver, SIGUSR1) == 0);
    // Natively the signal has to reach another processor.
    for (int i = 0; i < 100 && handled < round; ++i) getppid();
    sent = round;
    while (seen < round) usleep(100);
  }
  return unused;
}

int main(void) {
  Handle(SIGUSR1, Count, 0);
  receiver = pthread_self();
  const pthread_t sender = StartThread(Send, NULL);
  for (int round = 1; round <= kRounds; seen = round++) {
    while (sent < round) getppid();
    CHECK(handled == round);
  }
  Join(sender);
  printf("process %d\n", getpid());
  return Done();
}
