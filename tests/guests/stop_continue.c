// A child with two threads is stopped and continued, and its parent is told of both.

#include <poll.h>

#include "tests/guests/guest.h"

static int requests[2];
static int replies[2];

static void* Echo(void* unused) {
  char byte;
  while (read(requests[0], &byte, 1) == 1) CHECK(write(replies[1], &byte, 1) == 1);
  return unused;
}

int main(void) {
  CHECK(pipe(requests) == 0 && pipe(replies) == 0);
  const pid_t child = Fork();
  if (child == 0) {
    close(requests[1]);
    Join(StartThread(Echo, NULL));
    return 7;
  }

  for (int round = 0; round < 5; ++round) {
    int status;
    CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
    CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    Put(requests[1], "!");
    CHECK(poll(&(struct pollfd){replies[0], POLLIN, 0}, 1, 10) == 0);
    CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child);
    CHECK(WIFCONTINUED(status));
    Expect(replies[0], "!");
  }
  CHECK(close(requests[1]) == 0 && Reap(child) == 7);
  printf("child %d\n", child);
  return Done();
}
