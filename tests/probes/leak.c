// leak SECRET WAY: lets out a value that differs between variants, as an over-read would.

#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

static char text[32];

static uint64_t Secret(const char* name) {
  if (strcmp(name, "code") == 0) return (uintptr_t)&Secret;
  if (strcmp(name, "library") == 0) return (uintptr_t)&puts;
  if (strcmp(name, "global") == 0) return (uintptr_t)text;
  CHECK(strcmp(name, "canary") == 0);
  return Canary();
}

static void* WriteTo(void* fd) {
  Put(*(int*)fd, text);
  return NULL;
}

// What this thread prints is its input, on which all variants agree. Only the other thread differs.
static void Relay(int ends[2]) {
  char copy[sizeof text] = "";
  StartThread(WriteTo, &ends[1]);
  CHECK(read(ends[0], copy, sizeof copy - 1) > 0);
  Put(STDOUT_FILENO, copy);
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const char* way = argv[2];
  const size_t size = snprintf(text, sizeof text, "secret-%016lx", Secret(argv[1]));
  int output = STDOUT_FILENO;
  int ends[2];
  if (strcmp(way, "write") == 0) {
    WriteTo(&output);
  } else if (strcmp(way, "tail") == 0) {
    static char blank[1 << 20];
    const struct iovec parts[] = {{blank, sizeof blank}, {text, size}};
    CHECK(writev(output, parts, 2) > 0);
  } else if (strcmp(way, "thread") == 0) {
    Join(StartThread(WriteTo, &output));
  } else if (strcmp(way, "child") == 0) {
    if (Fork() == 0) WriteTo(&output);
  } else if (strcmp(way, "pipe") == 0) {
    CHECK(pipe(ends) == 0);
    Relay(ends);
  } else if (strcmp(way, "socket") == 0) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    Relay(ends);
  } else if (strcmp(way, "exec") == 0) {
    execl("/bin/echo", "echo", text, NULL);
  } else {
    CHECK(strcmp(way, "path") == 0);
    FileWith(text, "");
  }
  return 0;
}
