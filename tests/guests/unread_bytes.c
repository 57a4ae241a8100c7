// Bytes and arguments that the kernel ignores, or rejects unread, may hold anything.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

static void Waits(int readable) {
  struct pollfd entries[2];
  LeaveResidue(entries, sizeof entries);
  entries[0].fd = -1;
  entries[1] = (struct pollfd){readable, POLLIN, 0};
  CHECK(poll(entries, 2, 0) == 1 && entries[0].revents == 0);
  CHECK(syscall(SYS_ppoll, entries, 2, NULL, NULL, Canary()) == 1);
  CHECK_FAILS(syscall(SYS_poll, entries, INT32_MAX, 0), EINVAL);
  struct epoll_event event;
  CHECK(syscall(SYS_epoll_pwait, epoll_create1(0), &event, 1, 0, NULL, Canary()) == 0);

  // The kernel looks at no more bits than the table has descriptors.
  static struct {
    fd_set set;
    char beyond[8 * kPage];
  } large;
  LeaveResidue(large.beyond, sizeof large.beyond);
  FD_SET(readable, &large.set);
  CHECK(syscall(SYS_select, 8 * sizeof large, &large, NULL, NULL, NULL) == 1);
}

static void SocketOptions(void) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  char name[16];
  LeaveResidue(name, sizeof name);
  memcpy(name, "reno", sizeof "reno");
  CHECK(setsockopt(fd, SOL_TCP, TCP_CONGESTION, name, sizeof name) == 0);
  const struct linger never = {.l_onoff = 0, .l_linger = (int)(Canary() >> 8)};
  CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &never, sizeof never) == 0);
}

static void PacketInfo(void) {
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK(bind(fd, (struct sockaddr*)&own, sizeof own) == 0);
  CHECK(getsockname(fd, (struct sockaddr*)&own, &(socklen_t){sizeof own}) == 0);
  struct {
    size_t length;
    int level, type;
    struct in_pktinfo info;
  } control = {CMSG_LEN(sizeof control.info), SOL_IP, IP_PKTINFO, {0, own.sin_addr, {0}}};
  control.info.ipi_addr.s_addr = Canary() >> 8;
  struct iovec data = {"x", 1};
  CHECK(sendmsg(fd, &(struct msghdr){&own, sizeof own, &data, 1, &control, sizeof control, 0}, 0) ==
        1);
}

static void Files(int fd) {
  struct timespec times[2];
  LeaveResidue(times, sizeof times);
  times[0].tv_nsec = UTIME_NOW;
  times[1].tv_nsec = UTIME_OMIT;
  CHECK(futimens(fd, times) == 0);
  CHECK(syscall(SYS_mknodat, AT_FDCWD, "fifo", S_IFIFO | 0600, Canary() >> 8) == 0);

  char residue[32];
  LeaveResidue(residue, sizeof residue);
  const struct iovec parts[] = {{residue, sizeof residue}, {residue, SIZE_MAX}};
  CHECK_FAILS(writev(fd, parts, 2), EINVAL);
}

int main(void) {
  const int fd = FileWith("file", "text");
  Waits(fd);
  SocketOptions();
  PacketInfo();
  Files(fd);

  stack_t none;
  LeaveResidue(&none, sizeof none);
  none.ss_flags = SS_DISABLE;
  CHECK(sigaltstack(&none, NULL) == 0);
  printf("process %d\n", getpid());
  return Done();
}
