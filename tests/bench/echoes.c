// echoes serve PORT: sends each datagram back.
// echoes ask PORT COUNT: keeps 50 datagrams under way, until COUNT have come back.

#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

enum { kUnderWay = 50, kSize = 64 };

static _Noreturn void Serve(int fd, const struct sockaddr_in* address) {
  if (bind(fd, (const struct sockaddr*)address, sizeof *address) != 0) err(1, "cannot bind");
  puts("ready");
  fflush(stdout);
  for (;;) {
    char bytes[kSize];
    struct sockaddr_in peer;
    socklen_t length = sizeof peer;
    const ssize_t size = recvfrom(fd, bytes, kSize, 0, (struct sockaddr*)&peer, &length);
    if (size < 0 || sendto(fd, bytes, size, 0, (struct sockaddr*)&peer, length) < 0)
      err(1, "cannot answer");
  }
}

static void Ask(int fd, const struct sockaddr_in* address, long count) {
  const struct timeval patience = {.tv_sec = 10};
  char bytes[kSize] = {};
  if (connect(fd, (const struct sockaddr*)address, sizeof *address) != 0 ||
      setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0) {
    err(1, "cannot connect");
  }
  for (long sent = 0, answered = 0; answered < count; ++answered) {
    for (; sent < count && sent - answered < kUnderWay; ++sent) {
      if (send(fd, bytes, kSize, 0) != kSize) err(1, "cannot ask");
    }
    if (recv(fd, bytes, kSize, 0) != kSize) err(1, "no answer");
  }
}

int main(int argc, char** argv) {
  if (argc < 3 || argc != (strcmp(argv[1], "ask") == 0 ? 4 : 3))
    errx(2, "usage: echoes serve PORT | echoes ask PORT COUNT");
  const struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons(strtol(argv[2], NULL, 10)),
                                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (argc == 3) Serve(fd, &address);
  Ask(fd, &address, strtol(argv[3], NULL, 10));
  return 0;
}
