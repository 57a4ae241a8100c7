// One descriptor number is a file, a pipe and a socket in turn, blocking and not.

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static void* Answer(void* fd) {
  Put(*(int*)fd, "late");
  return NULL;
}

// This hangs if the number is still taken for something that cannot block.
static void AwaitThread(int from, int to) {
  const pthread_t thread = StartThread(Answer, &to);
  Expect(from, "late");
  Join(thread);
}

int main(void) {
  const int fd = FileWith("file", "text");
  CHECK(fd == 3);
  Expect(fd, "text");

  int ends[2];
  char byte;
  CHECK(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[0], fd) == fd);
  CHECK_FAILS(read(fd, &byte, 1), EAGAIN);
  // The mode belongs to the open file, so it changes for the duplicate too.
  CHECK(fcntl(ends[0], F_SETFL, 0) == 0);
  AwaitThread(fd, ends[1]);

  CHECK(close_range(fd, ~0U, 0) == 0);
  CHECK_FAILS(read(fd, &byte, 1), EBADF);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 && ends[0] == fd);
  CHECK_FAILS(read(fd, &byte, 1), EAGAIN);
  CHECK(ioctl(fd, FIONBIO, &(int){0}) == 0);
  AwaitThread(fd, ends[1]);

  const int high = fcntl(eventfd(getpid(), 0), F_DUPFD_CLOEXEC, 500);
  CHECK(high == 500 && syscall(SYS_fcntl, high, F_GETFD, Canary()) == FD_CLOEXEC);
  eventfd_t* count = GUARDED(eventfd_t);
  CHECK(eventfd_read(high, count) == 0);
  printf("count %lu\n", *count);
  return Done();
}
