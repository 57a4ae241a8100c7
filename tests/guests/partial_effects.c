// Each variant's memory changes just as far as the kernel changes it, whatever the call returns.

#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static void ConnectPair(int ends[2]) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (struct sockaddr*)&address, sizeof address) == 0);
  CHECK(getsockname(listener, (struct sockaddr*)&address, &(socklen_t){sizeof address}) == 0);
  ends[0] = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(listen(listener, 1) == 0);
  CHECK(connect(ends[0], (struct sockaddr*)&address, sizeof address) == 0);
  ends[1] = accept(listener, NULL, NULL);
}

// Under MSG_TRUNC, TCP discards bytes, and so needs no buffer.
static void Discards(void) {
  int ends[2];
  ConnectPair(ends);
  Put(ends[0], "0123456789");
  char* buffer = Guarded(4);
  CHECK(recv(ends[1], buffer, 4, MSG_TRUNC | MSG_WAITALL) == 4 && Untouched(buffer, 4));
  CHECK(syscall(SYS_recvfrom, ends[1], NULL, 2, MSG_TRUNC, NULL, NULL) == 2);
  Expect(ends[1], "6789");
}

// Together the messages offer more memory than the host may have.
static void OffersMuchRoom(void) {
  enum { kMessages = 64, kRoom = 1 << 29 };
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  Put(ends[0], "one");
  struct iovec room = {
      mmap(NULL, kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
      kRoom};
  struct mmsghdr messages[kMessages];
  for (int i = 0; i < kMessages; ++i)
    messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &room, .msg_iovlen = 1}};
  CHECK(recvmmsg(ends[1], messages, kMessages, MSG_DONTWAIT, NULL) == 1);
  CHECK(messages[0].msg_len == 3 && strcmp(room.iov_base, "one") == 0);
}

// The advice is taken up to the first locked page.
static void StopsHalfway(void) {
  char* pages = MapAnonymous(3 * kPage, MAP_PRIVATE);
  memset(pages, 1, 3 * kPage);
  CHECK(mlock(pages + kPage, kPage) == 0);
  CHECK_FAILS(madvise(pages, 3 * kPage, MADV_DONTNEED), EINVAL);
  CHECK(pages[0] == 0 && pages[kPage] == 1 && pages[2 * kPage] == 1);
}

// Not every file system has direct I/O, and not every one that has it minds the alignment.
static void TransfersDirectly(void) {
  const int fd = open("direct", O_RDWR | O_CREAT | O_DIRECT, 0600);
  if (fd < 0) return;
  char* pages = MapAnonymous(2 * kPage, MAP_PRIVATE);
  memset(pages, 'd', kPage);
  for (int i = 0; i < 8; ++i) {
    CHECK(pwrite(fd, pages, kPage, 0) == kPage && pread(fd, pages + kPage, kPage, 0) == kPage);
  }
  CHECK(memcmp(pages, pages + kPage, kPage) == 0);
}

int main(void) {
  Discards();
  OffersMuchRoom();
  StopsHalfway();
  TransfersDirectly();
  printf("process %d\n", getpid());
  return Done();
}
