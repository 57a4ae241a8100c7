// futex_waitv, mseal and vmsplice. An older kernel may lack the first two.

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

enum { kMseal = 462 };

static _Atomic uint32_t words[2];

static void* WakeSecond(void* unused) {
  usleep(2000);
  words[1] = 1;
  syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1);
  return unused;
}

static long WaitForEither(void) {
  struct futex_waitv waiters[2];
  for (int i = 0; i < 2; ++i)
    waiters[i] = (struct futex_waitv){0, (uintptr_t)&words[i], FUTEX_32 | FUTEX_PRIVATE_FLAG, 0};
  const pthread_t waker = StartThread(WakeSecond, NULL);
  const long woken = syscall(SYS_futex_waitv, waiters, 2, 0, NULL, 0);
  CHECK(woken == 1 || errno == EAGAIN || errno == ENOSYS);
  Join(waker);
  return woken;
}

static void Seal(void) {
  char* page = MapAnonymous(kPage, MAP_PRIVATE);
  if (syscall(kMseal, page, kPage, 0) != 0) return CHECK(errno == ENOSYS);
  CHECK_FAILS(munmap(page, kPage), EPERM);
  CHECK_FAILS(mprotect(page, kPage, PROT_READ), EPERM);
  page[0] = 1;
}

static void SpliceBothWays(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(vmsplice(ends[1], (struct iovec[]){{"spl", 3}, {"iced", 4}}, 2, 0) == 7);
  char* received = Guarded(7);
  CHECK(vmsplice(ends[0], &(struct iovec){received, 7}, 1, 0) == 7);
  CHECK(memcmp(received, "spliced", 7) == 0);
}

static void SpliceIntoNamedPipe(void) {
  enum { kTooMuch = 1 << 20 };
  CHECK(mkfifo("fifo", 0600) == 0);
  const int fd = open("fifo", O_RDWR);
  const struct iovec all = {MapAnonymous(kTooMuch, MAP_PRIVATE), kTooMuch};
  while (vmsplice(fd, &all, 1, SPLICE_F_NONBLOCK) > 0) continue;
  CHECK(errno == EAGAIN);
}

int main(void) {
  printf("woken by %ld\n", WaitForEither());
  Seal();
  SpliceBothWays();
  SpliceIntoNamedPipe();
  return Done();
}
