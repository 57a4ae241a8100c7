// A handler makes a waiting call fail or start again, as its flags and the call demand.

#include <poll.h>
#include <semaphore.h>
#include <time.h>

#include "tests/guests/guest.h"

static int ends[2];
static volatile int alarms;
static volatile int answer_at = -1;

HANDLER(Count) {
  if (++alarms == answer_at) Put(ends[1], "!");
}

int main(void) {
  CHECK(pipe(ends) == 0);
  Handle(SIGALRM, Count, 0);
  AlarmEvery(20000);
  char* byte = Guarded(1);
  CHECK_FAILS(read(ends[0], byte, 1), EINTR);
  CHECK(Untouched(byte, 1));
  sem_t never;
  sem_init(&never, 0, 0);
  CHECK_FAILS(sem_wait(&never), EINTR);

  // A write that has made progress reports it.
  static char much[1 << 20];
  int full[2];
  CHECK(pipe(full) == 0);
  const ssize_t written = TEMP_FAILURE_RETRY(write(full[1], much, sizeof much));
  CHECK(written == fcntl(full[1], F_GETPIPE_SZ));

  Handle(SIGALRM, Count, SA_RESTART);
  Mask(SIG_BLOCK, SIGALRM);
  answer_at = alarms + 3;
  Mask(SIG_UNBLOCK, SIGALRM);
  Expect(ends[0], "!");

  // These never start again after a handler.
  struct timespec* left = GUARDED(struct timespec);
  CHECK_FAILS(nanosleep(&(struct timespec){1000, 0}, left), EINTR);
  CHECK(left->tv_sec > 0 && left->tv_sec <= 1000);
  struct pollfd quiet = {ends[0], POLLIN, -1};
  CHECK_FAILS(poll(&quiet, 1, -1), EINTR);
  CHECK(quiet.revents == 0);

  AlarmEvery(0);
  printf("%d alarms, %ld ns left\n", alarms, left->tv_nsec);
  return Done();
}
