// A named Unix socket whose address has residue after its path, and options of several shapes.

#include <linux/filter.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/guests/guest.h"

int main(void) {
  struct sockaddr_un address;
  LeaveResidue(&address, sizeof address);
  address.sun_family = AF_UNIX;
  strcpy(address.sun_path, "socket");
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  const int client = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  CHECK(bind(listener, (struct sockaddr*)&address, sizeof address) == 0 &&
        listen(listener, 1) == 0);
  CHECK(connect(client, (struct sockaddr*)&address, sizeof address) == 0);
  const int server = accept(listener, NULL, NULL);

  struct ucred* peer = Guarded(64);
  socklen_t length = 64;
  CHECK(getsockopt(server, SOL_SOCKET, SO_PEERCRED, peer, &length) == 0 && peer->pid == getpid());
  CHECK(length == sizeof *peer && Untouched(peer + 1, 64 - length));

  // A filter that keeps three bytes of each packet, behind a pointer into the executable.
  static struct sock_filter keep_three = BPF_STMT(BPF_RET | BPF_K, 3);
  struct sock_fprog filter;
  LeaveResidue(&filter, sizeof filter);
  filter.len = 1;
  filter.filter = &keep_three;
  CHECK(setsockopt(server, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0);
  char packet[8];
  Put(client, "abcdef");
  CHECK(read(server, packet, sizeof packet) == 3);

  const struct timeval brief = {0, 1000};
  CHECK(setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief) == 0);
  CHECK_FAILS(read(server, packet, sizeof packet), EAGAIN);
  CHECK(close(server) == 0);
  CHECK_FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);

  printf("peer %d\n", peer->pid);
  return Done();
}
