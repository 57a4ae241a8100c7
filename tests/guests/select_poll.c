// The sets, arrays and timeouts that select and poll read and write back.

#include <poll.h>
#include <sys/select.h>

#include "tests/guests/guest.h"

int main(void) {
  int ready[2];
  int quiet[2];
  CHECK(pipe(ready) == 0 && pipe(quiet) == 0);
  Put(ready[1], "!");

  // The kernel touches only the words that hold the descriptors.
  fd_set* set = GUARDED(fd_set);
  *(long*)set = 0;
  FD_SET(ready[0], set);
  FD_SET(quiet[0], set);
  struct timeval* left = GUARDED(struct timeval);
  *left = (struct timeval){1000, 0};
  CHECK(syscall(SYS_select, quiet[0] + 1, set, NULL, NULL, left) == 1);
  CHECK(FD_ISSET(ready[0], set) && !FD_ISSET(quiet[0], set) && Untouched((long*)set + 1, 120));

  sigset_t mask;
  LeaveResidue(&mask, sizeof mask);
  *(volatile long*)&mask = 0;
  const struct timespec brief = {0, 1000000};
  FD_CLR(ready[0], set);
  FD_SET(quiet[0], set);
  CHECK(pselect(quiet[0] + 1, set, NULL, NULL, &brief, &mask) == 0 && !FD_ISSET(quiet[0], set));

  struct pollfd* array = Guarded(3 * sizeof *array);
  LeaveResidue(array, 3 * sizeof *array);
  const int fds[] = {quiet[0], ready[0], 99};
  for (int i = 0; i < 3; ++i) {
    array[i].fd = fds[i];
    array[i].events = POLLIN;
  }
  CHECK(poll(array, 3, -1) == 2);
  CHECK(array[0].revents == 0 && array[1].revents == POLLIN && array[2].revents == POLLNVAL);
  CHECK(ppoll(array, 1, &brief, &mask) == 0 && poll(NULL, 0, 1) == 0);

  printf("%ld.%06ld s left\n", left->tv_sec, left->tv_usec);
  return Done();
}
