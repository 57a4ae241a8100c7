// closer CASE LISTENER CLIENTS: ends connections while their last bytes may still be held.

#include <sys/epoll.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static int epoll;

static bool IsWatched(void) {
  struct epoll_event event;
  return epoll_wait(epoll, &event, 1, 0) == 1;
}

static void SendAndClose(int fd) {
  Put(fd, "last words");
  CHECK(close(fd) == 0);
}

static void SendUntilReset(int fd) {
  static const char kBytes[4096];
  while (write(fd, kBytes, sizeof kBytes) > 0) continue;
  CHECK(errno == ECONNRESET);
  Put(STDOUT_FILENO, "reset\n");
  Put(fd, "this raises SIGPIPE");
}

static void Serve(const char* how, int fd) {
  if (strcmp(how, "reset") == 0) {
    SendUntilReset(fd);
  } else if (strcmp(how, "child") == 0) {
    const pid_t child = Fork();
    if (child == 0) {
      SendAndClose(fd);
      _exit(0);
    }
    CHECK(Reap(child) == 0 && IsWatched() && close(fd) == 0);
  } else if (strcmp(how, "duplicate") == 0) {
    SendAndClose(dup(fd));
    CHECK(IsWatched() && close(fd) == 0);
  } else {
    SendAndClose(fd);
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  epoll = epoll_create1(0);
  for (int left = atoi(argv[3]); left > 0; --left) {
    const int fd = accept(atoi(argv[2]), NULL, NULL);
    struct epoll_event event = {EPOLLOUT, {0}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0 && IsWatched());
    Serve(argv[1], fd);
    CHECK(!IsWatched());
  }
  return Done();
}
