// A connection on loopback, which carries more than its buffers hold.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

enum { kTotal = 4 << 20 };
static struct sockaddr_in server;

static void* Send(void* unused) {
  static char data[kTotal];
  for (int i = 0; i < kTotal; ++i) data[i] = (char)(i % 251);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(fd, (struct sockaddr*)&server, sizeof server) == 0);
  CHECK(setsockopt(fd, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
  CHECK(send(fd, data, kTotal, 0) == kTotal && shutdown(fd, SHUT_WR) == 0);
  Expect(fd, "thanks");
  return unused;
}

int main(void) {
  LeaveResidue(&server, sizeof server);
  server.sin_family = AF_INET;
  server.sin_port = 0;
  server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (struct sockaddr*)&server, sizeof server) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, (struct sockaddr*)&server, &(socklen_t){sizeof server}) == 0);
  const pthread_t sender = StartThread(Send, NULL);

  // The address is cut to fit, and its length is still the whole one's.
  uint16_t* peer = Guarded(4);
  socklen_t length = 4;
  const int fd = accept4(listener, (struct sockaddr*)peer, &length, SOCK_CLOEXEC);
  CHECK(fd >= 0 && peer[0] == AF_INET && length == sizeof server);

  unsigned char* chunk = Guarded(50000);
  int total = 0;
  int reads = 0;
  for (ssize_t size; (size = recv(fd, chunk, 50000, 0)) > 0; ++reads) {
    for (int i = 0; i < size; ++i) CHECK(chunk[i] == total++ % 251);
  }
  CHECK(total == kTotal);
  Put(fd, "thanks");
  Join(sender);
  printf("%d reads from port %d\n", reads, ntohs(peer[1]));
  return Done();
}
