// Datagrams in batches and cut short, with their senders' addresses.

#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

int main(void) {
  struct sockaddr_in self = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK(bind(fd, (struct sockaddr*)&self, sizeof self) == 0);
  CHECK(getsockname(fd, (struct sockaddr*)&self, &(socklen_t){sizeof self}) == 0);

  char* start = Guarded(4);
  struct sockaddr_storage* sender = GUARDED(struct sockaddr_storage);
  socklen_t length = sizeof *sender;
  CHECK(sendto(fd, "0123456789", 10, 0, (struct sockaddr*)&self, sizeof self) == 10);
  CHECK(recvfrom(fd, start, 4, MSG_TRUNC, (struct sockaddr*)sender, &length) == 10);
  CHECK(memcmp(start, "0123", 4) == 0 && length == sizeof self);
  CHECK(memcmp(sender, &self, length) == 0 && Untouched((char*)sender + length, 64));

  struct iovec parts[] = {{"one", 3}, {"three", 5}};
  struct mmsghdr batch[2];
  LeaveResidue(batch, sizeof batch);
  for (int i = 0; i < 2; ++i) {
    batch[i].msg_hdr = (struct msghdr){
        .msg_name = &self, .msg_namelen = sizeof self, .msg_iov = &parts[i], .msg_iovlen = 1};
  }
  CHECK(sendmmsg(fd, batch, 2, 0) == 2 && batch[0].msg_len == 3 && batch[1].msg_len == 5);

  for (int i = 0; i < 2; ++i) parts[i] = (struct iovec){Guarded(4), 4};
  CHECK(recvmmsg(fd, batch, 2, 0, NULL) == 2);
  CHECK(batch[0].msg_len == 3 && batch[0].msg_hdr.msg_flags == 0);
  CHECK(batch[1].msg_len == 4 && batch[1].msg_hdr.msg_flags == MSG_TRUNC);
  CHECK(memcmp(parts[1].iov_base, "thre", 4) == 0);
  CHECK_FAILS(recv(fd, start, 4, MSG_DONTWAIT), EAGAIN);

  printf("port %d\n", ntohs(self.sin_port));
  return Done();
}
