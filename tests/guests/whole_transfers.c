// A signal that the program ignores does not cut a blocking transfer short.

#include <sys/socket.h>
#include <sys/uio.h>

#include "guest.h"

// Small enough for the agent, and many times what the pipe and the sockets hold.
enum { kSize = 96 << 10, kPiece = 4096, kRounds = 6 };
static char data[kSize];

// Takes or gives the data piece by piece, and signals the parent between pieces.
static void Dribble(int fd, bool reads) {
  char piece[kPiece] = {0};
  for (size_t left = kSize; left > 0;) {
    CHECK(kill(getppid(), SIGWINCH) == 0);
    const ssize_t size = reads ? read(fd, piece, kPiece) : write(fd, piece, kPiece);
    CHECK(size > 0);
    left -= size;
  }
}

int main(void) {
  int pipe_ends[2];
  int sockets[2];
  CHECK(pipe(pipe_ends) == 0 && fcntl(pipe_ends[1], F_SETPIPE_SZ, kPiece) >= 0);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  CHECK(setsockopt(sockets[1], SOL_SOCKET, SO_SNDBUF, &(int){kPiece}, sizeof(int)) == 0);
  const pid_t child = fork();
  for (int round = 0; round < kRounds && child == 0; ++round) {
    Dribble(pipe_ends[0], true);
    Dribble(pipe_ends[0], true);
    Dribble(pipe_ends[0], true);
    Dribble(sockets[0], false);
    Dribble(sockets[0], true);
  }
  if (child == 0) _exit(0);

  const struct iovec parts[] = {{data, 10}, {data + 10, kSize / 2}, {data, kSize / 2 - 10}};
  for (int round = 0; round < kRounds; ++round) {
    CHECK(write(pipe_ends[1], data, kSize) == kSize);
    CHECK(writev(pipe_ends[1], parts, 3) == kSize);
    CHECK(pwritev2(pipe_ends[1], parts, 3, -1, 0) == kSize);
    CHECK(recv(sockets[1], data, kSize, MSG_WAITALL) == kSize);
    const struct msghdr message = {.msg_iov = (struct iovec*)parts, .msg_iovlen = 3};
    CHECK(sendmsg(sockets[1], &message, 0) == kSize);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  printf("child %d\n", child);
  return Done();
}
