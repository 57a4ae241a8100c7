// One side of a segment that another process uses too: peer FILE|SOCKET ACTION [COUNT]

#include <sys/socket.h>

#include "tests/shm/segment.h"

struct {
  char text[16];
  uint64_t address;
} mark;

static int ReceiveDescriptor(int socket) {
  char byte;
  char control[CMSG_SPACE(sizeof(int))];
  struct iovec part = {&byte, 1};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  CHECK(recvmsg(socket, &message, 0) == 1);
  return *(int*)CMSG_DATA(CMSG_FIRSTHDR(&message));
}

int main(int argc, char** argv) {
  CHECK(argc > 2);
  const int fd = atoi(argv[1]) > 0 ? ReceiveDescriptor(atoi(argv[1])) : open(argv[1], O_RDWR);
  volatile uint64_t* shared = MapSegment(fd, kPage);
  const char* action = argv[2];
  const long count = argc > 3 ? atol(argv[3]) : 0;
  uint64_t trail = 0;
  if (strcmp(action, "watch") == 0) {
    for (long i = 0; i < count; ++i) trail = trail * 31 + shared[0];
  } else if (strcmp(action, "add") == 0) {
    for (long i = 0; i < count; ++i)
      trail = trail * 31 + __atomic_fetch_add(shared, 1, __ATOMIC_SEQ_CST);
  } else if (strcmp(action, "flip") == 0) {
    for (long i = 0; i < count; ++i) __atomic_fetch_xor(shared, 1ULL << 63, __ATOMIC_SEQ_CST);
  } else if (strcmp(action, "hammer") == 0) {
    // Until the second word is set. The third then says how often it has added.
    for (; shared[1] == 0; ++trail) __atomic_fetch_add(shared, 1, __ATOMIC_SEQ_CST);
    shared[2] = trail;
  } else if (strcmp(action, "leak") == 0) {
    for (long i = 0; i <= count; ++i) shared[0] = i < count ? (uint64_t)i : (uint64_t)&main;
  } else if (strcmp(action, "bulk-leak") == 0) {
    static uint64_t words[256];
    volatile size_t size = sizeof words;
    words[0] = 1;
    words[200] = (uint64_t)&main;
    memcpy((void*)shared, words, size);
  } else if (strcmp(action, "part") == 0) {
    // The test gives it the leader's address, so only some variants make the second access.
    snprintf(mark.text, sizeof mark.text, "%s-mark", action);
    mark.address = (uint64_t)&main;
    puts("ready");
    fflush(stdout);
    getchar();
    if ((shared[0] == (uint64_t)&main) == count) trail = shared[1];
  } else if (strcmp(action, "xsave") == 0) {
    __asm__ volatile("xsave (%0)" : : "r"(shared), "a"(3), "d"(0) : "memory");
  } else if (strcmp(action, "stack") == 0) {
    __asm__ volatile("xchg %0, %%rsp; push %%rax; pop %%rax; xchg %0, %%rsp"
                     :
                     : "r"(shared + 64)
                     : "memory");
  } else if (strcmp(action, "execute") == 0) {
    CHECK_FAILS(mmap(NULL, kPage, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0), EACCES);
  }
  printf("%lx\n", trail);
  return Done();
}
