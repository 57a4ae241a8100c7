// Ignored signals neither make a socket's timeout start over nor cut a long transfer short.

#include <sys/socket.h>

#include "tests/guests/guest.h"

// Ends by itself only if the parent's wait does not, and then makes the socket readable.
static int Pester(int fd) {
  for (int i = 0; i < 10000; ++i) {
    CHECK(kill(getppid(), SIGWINCH) == 0);
    if (i < 8) Put(fd, "x");
    usleep(2000);
  }
  Put(fd, "!");
  return 1;
}

int main(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pid_t child = Fork();
  if (child == 0) return Pester(ends[1]);

  char bytes[8];
  struct msghdr whole = {.msg_iov = &(struct iovec){bytes, sizeof bytes}, .msg_iovlen = 1};
  CHECK(recvmsg(ends[0], &whole, MSG_WAITALL) == sizeof bytes);
  const struct timeval patience = {0, 20000};
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
  for (int i = 0; i < 5; ++i) CHECK_FAILS(read(ends[0], bytes, 1), EAGAIN);

  CHECK(kill(child, SIGKILL) == 0 && Reap(child) == 128 + SIGKILL);
  printf("child %d\n", child);
  return Done();
}
