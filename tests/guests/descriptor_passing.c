// A child passes a descriptor and its credentials, with residue in the control message's padding.

#include <sys/socket.h>

#include "tests/guests/guest.h"

static void SendDescriptor(int channel, int fd) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
  LeaveResidue(control, sizeof control);
  struct iovec data = {"x", 1};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &fd, sizeof fd);
  CHECK(sendmsg(channel, &message, 0) == 1);
}

int main(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0);
  const pid_t child = Fork();
  if (child == 0) {
    SendDescriptor(ends[1], FileWith("file", "passed"));
    return 0;
  }

  struct iovec data = {Guarded(1), 1};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = Guarded(256), .msg_controllen = 256};
  CHECK(recvmsg(ends[0], &message, MSG_CMSG_CLOEXEC) == 1 && message.msg_controllen < 256);

  struct cmsghdr* header = CMSG_FIRSTHDR(&message);
  struct ucred sender;
  CHECK(header->cmsg_type == SCM_CREDENTIALS);
  memcpy(&sender, CMSG_DATA(header), sizeof sender);
  header = CMSG_NXTHDR(&message, header);
  int fd;
  CHECK(header != NULL && header->cmsg_type == SCM_RIGHTS);
  memcpy(&fd, CMSG_DATA(header), sizeof fd);
  Expect(fd, "passed");
  CHECK(sender.pid == child && Reap(child) == 0);

  printf("descriptor %d from %d\n", fd, sender.pid);
  return Done();
}
