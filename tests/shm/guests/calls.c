// System calls whose buffers, paths and futexes lie in a segment.

#include <linux/futex.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "tests/shm/segment.h"

enum { kLarge = 200000 };

static struct {
  int futex;
  int second;
  int ends[2];
  struct pollfd waiting;
  struct stat status;
  struct timespec now;
  char text[64];
  char large[kLarge];
}* shared;

static void* Wait(void* unused) {
  while (__atomic_load_n(&shared->futex, __ATOMIC_SEQ_CST) == 0) {
    syscall(SYS_futex, &shared->futex, FUTEX_WAIT, 0, NULL);
  }
  CHECK(read(shared->ends[0], shared->text, 5) == 5);
  return unused;
}

int main(void) {
  const int fd = OpenSegment("file", sizeof *shared);
  shared = MapSegment(fd, sizeof *shared);
  CHECK(pipe(shared->ends) == 0);
  for (int i = 0; i < kRounds; ++i) {
    strcpy(shared->text, "file");
    CHECK(stat(shared->text, &shared->status) == 0 && shared->status.st_size == sizeof *shared);
    CHECK(clock_gettime(CLOCK_REALTIME, &shared->now) == 0 && shared->now.tv_sec > 0);
    const struct iovec parts[] = {{"a ", 2}, {shared->text, 4}};
    CHECK(writev(shared->ends[1], parts, 2) == 6);
    shared->waiting.fd = shared->ends[0];
    shared->waiting.events = POLLIN;
    CHECK(poll(&shared->waiting, 1, -1) == 1 && shared->waiting.revents == POLLIN);
    CHECK(read(shared->ends[0], shared->text, 64) == 6 && memcmp(shared->text, "a file", 6) == 0);
    CHECK_FAILS(syscall(SYS_futex, &shared->futex, FUTEX_WAIT, 1, NULL), EAGAIN);
    const int add_one = FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0);
    CHECK(syscall(SYS_futex, &shared->futex, FUTEX_WAKE_OP, 1, 1, &shared->second, add_one) == 0);
  }
  CHECK(shared->second == kRounds);

  const int copy = OpenSegment("copy", 0);
  CHECK(read(open("/dev/urandom", O_RDONLY), shared->large, kLarge) == kLarge);
  CHECK(write(copy, shared->large, kLarge) == kLarge);
  CHECK(ByteOf(copy, kLarge - 1) == shared->large[kLarge - 1]);
  CHECK_FAILS(read(fd, mmap(NULL, kPage, PROT_READ, MAP_SHARED, fd, 0), 1), EFAULT);

  const pthread_t waiter = StartThread(Wait, NULL);
  usleep(10000);
  __atomic_store_n(&shared->futex, 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, &shared->futex, FUTEX_WAKE, 1);
  Put(shared->ends[1], "woken");
  Join(waiter);
  CHECK(memcmp(shared->text, "woken", 5) == 0);

  strcpy(shared->text, "/bin/true");
  const pid_t child = Fork();
  if (child == 0) _exit(execl(shared->text, shared->text, NULL));
  CHECK(Reap(child) == 0);
  printf("%ld %lx\n", shared->now.tv_nsec, Hash(shared->large, 64));
  return Done();
}
