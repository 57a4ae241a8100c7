// steady_client PORT RATE SECONDS REQUEST: asks at a fixed rate, on 50 connections in turn.
//
// It prints the number of replies, and the median and 99th percentile of the milliseconds from when
// a request was due to the first byte of its reply. A connection whose last reply is still missing
// holds up the requests after it, which then count as late.

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { kConnections = 50, kIdle = -1 };
static const int64_t kSecond = 1000000000;

static int sockets[kConnections];
// The number of the request that each connection has open.
static int64_t open_request[kConnections];
static int poller;

static int64_t Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

static void Connect(int port) {
  const struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int on = 1;
  poller = epoll_create1(0);
  for (uint32_t i = 0; i < kConnections; ++i) {
    struct epoll_event interest = {.events = EPOLLIN, .data.u32 = i};
    sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
    open_request[i] = kIdle;
    if (connect(sockets[i], (const struct sockaddr*)&address, sizeof address) != 0 ||
        setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, sockets[i], &interest) != 0) {
      err(1, "cannot connect");
    }
  }
}

// Waits for at most `patience`, and notes when requests are answered. Returns how many were.
static int TakeReplies(int64_t patience, int64_t* answered_at) {
  static char bytes[1 << 16];
  struct epoll_event ready[kConnections];
  const struct timespec limit = {patience / kSecond, patience % kSecond};
  const int count = epoll_pwait2(poller, ready, kConnections, &limit, NULL);
  if (count <= 0 && patience >= kSecond) errx(1, "the server does not answer");
  int replies = 0;
  for (int i = 0; i < count; ++i) {
    const uint32_t which = ready[i].data.u32;
    if (read(sockets[which], bytes, sizeof bytes) <= 0) errx(1, "a connection has ended");
    if (open_request[which] == kIdle) continue;
    answered_at[open_request[which]] = Now();
    open_request[which] = kIdle;
    ++replies;
  }
  return replies;
}

static int Compare(const void* one, const void* other) {
  const int64_t difference = *(const int64_t*)one - *(const int64_t*)other;
  return difference < 0 ? -1 : difference > 0;
}

int main(int argc, char** argv) {
  if (argc != 5) errx(2, "usage: steady_client PORT RATE SECONDS REQUEST");
  const int64_t rate = strtol(argv[2], NULL, 10);
  const int64_t total = rate * strtol(argv[3], NULL, 10);
  const int64_t gap = kSecond / rate;
  int64_t* times = calloc(total, sizeof *times);
  prctl(PR_SET_TIMERSLACK, 1);
  Connect((int)strtol(argv[1], NULL, 10));

  const int64_t start = Now();
  for (int64_t next = 0, replies = 0; replies < total;) {
    const int which = (int)(next % kConnections);
    const int64_t early = start + next * gap - Now();
    if (next == total || open_request[which] != kIdle) {
      replies += TakeReplies(10 * kSecond, times);
    } else if (early > 0) {
      replies += TakeReplies(early, times);
    } else {
      if (write(sockets[which], argv[4], strlen(argv[4])) < 0) err(1, "cannot ask");
      open_request[which] = next++;
    }
  }
  for (int64_t i = 0; i < total; ++i) times[i] -= start + i * gap;
  qsort(times, total, sizeof *times, Compare);
  const int64_t median = times[total / 2];
  const int64_t tail = times[total - total / 100 - 1];
  printf("%ld %f %f\n", total, (double)median / 1e6, (double)tail / 1e6);
  free(times);
  return 0;
}
