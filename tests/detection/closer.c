// closer CASE LISTENER CLIENTS [EPOLL]: ends connections while their last bytes may still be held.

#include <sys/epoll.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static int epoll;
// From the serving thread to the main one, and back.
static int asked[2];
static int answered[2];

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
  } else if (strcmp(how, "parent") == 0) {
    int closed[2];
    CHECK(pipe(closed) == 0);
    const pid_t child = Fork();
    if (child == 0) {
      char byte;
      _exit(read(closed[0], &byte, 1) == 1 && IsWatched() ? 0 : 1);
    }
    SendAndClose(fd);
    Put(closed[1], "!");
    CHECK(Reap(child) == 0 && close(closed[0]) == 0 && close(closed[1]) == 0);
  } else if (strcmp(how, "shutdown") == 0) {
    Put(fd, "last words");
    CHECK(shutdown(fd, SHUT_WR) == 0 && close(fd) == 0);
  } else if (strcmp(how, "duplicate") == 0) {
    SendAndClose(dup(fd));
    CHECK(IsWatched() && close(fd) == 0);
  } else if (strcmp(how, "later-duplicate") == 0) {
    Put(fd, "last words");
    const int twin = dup(fd);
    CHECK(close(fd) == 0 && IsWatched() && close(twin) == 0);
  } else if (strcmp(how, "later-epoll") == 0) {
    Put(fd, "last words");
    const int first = epoll;
    struct epoll_event event = {EPOLLOUT, {0}};
    CHECK(epoll_ctl(epoll = epoll_create1(0), EPOLL_CTL_ADD, fd, &event) == 0);
    CHECK(close(fd) == 0 && !IsWatched() && close(epoll) == 0);
    epoll = first;
  } else if (strcmp(how, "thread") == 0) {
    Put(fd, "last ");
    Put(fd, "words");
    CHECK(close(fd) == 0);
    Put(asked[1], "?");
    Expect(answered[0], "!");
  } else {
    SendAndClose(fd);
  }
}

static void* ServeAll(void* arguments) {
  char** argv = arguments;
  for (int left = atoi(argv[3]); left > 0; --left) {
    const int fd = accept(atoi(argv[2]), NULL, NULL);
    struct epoll_event event = {EPOLLOUT, {0}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0 && IsWatched());
    Serve(argv[1], fd);
    CHECK(!IsWatched());
  }
  return NULL;
}

// Takes the number of each connection that another thread has just closed, and closes it again.
static void ServeInThread(char** argv) {
  CHECK(pipe(asked) == 0 && pipe(answered) == 0);
  const pthread_t server = StartThread(ServeAll, argv);
  for (int left = atoi(argv[3]); left > 0; --left) {
    Expect(asked[0], "?");
    CHECK(close(open(argv[0], O_RDONLY)) == 0);
    Put(answered[1], "!");
  }
  Join(server);
}

int main(int argc, char** argv) {
  CHECK(argc == 4 || argc == 5);
  epoll = argc == 5 ? atoi(argv[4]) : epoll_create1(0);
  if (strcmp(argv[1], "worker") == 0) {
    // nginx's first process tries epoll out like this.
    CHECK(close(epoll_create1(0)) == 0);
    const pid_t worker = Fork();
    if (worker != 0) return Reap(worker);
  } else if (strcmp(argv[1], "moved-epoll") == 0) {
    const int first = epoll;
    epoll = fcntl(first, F_DUPFD, 100);
    CHECK(close(first) == 0);
  } else if (strcmp(argv[1], "inherited-epoll") == 0 && argc == 4) {
    char number[16];
    snprintf(number, sizeof number, "%d", epoll);
    CHECK(execl(argv[0], argv[0], argv[1], argv[2], argv[3], number, NULL) == 0);
  }
  if (strcmp(argv[1], "thread") == 0) {
    ServeInThread(argv);
  } else {
    ServeAll(argv);
  }
  return Done();
}
