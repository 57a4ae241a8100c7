// Bad pointers and lengths fail as the kernel makes them, wherever they are nested.

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

int main(void) {
  char* good = MapAnonymous(3 * kPage, MAP_PRIVATE);
  char* bad = good + kPage;
  char* read_only = good + 2 * kPage;
  CHECK(mprotect(bad, kPage, PROT_NONE) == 0 && mprotect(read_only, kPage, PROT_READ) == 0);
  const int fd = FileWith("file", "0123456789");

  // Often enough for each site to reach the fast path.
  for (int i = 0; i < 3; ++i) {
    CHECK_FAILS(syscall(SYS_write, fd, bad, 1), EFAULT);
    CHECK_FAILS(syscall(SYS_read, fd, bad, 1), EFAULT);
    CHECK_FAILS(syscall(SYS_read, fd, read_only, 1), EFAULT);
    CHECK_FAILS(syscall(SYS_read, fd, ~0UL << 40, 1), EFAULT);
    CHECK_FAILS(syscall(SYS_read, fd, good, -1L), EFAULT);
    CHECK_FAILS(syscall(SYS_read, 99, bad, 1), EBADF);
    CHECK(syscall(SYS_read, fd, bad, 0) == 0);
    CHECK_FAILS(syscall(SYS_fstat, fd, NULL), EFAULT);
    CHECK_FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, bad), EFAULT);
    CHECK_FAILS(syscall(SYS_readv, fd, bad, 1), EFAULT);
    CHECK_FAILS(writev(fd, &(struct iovec){bad, 1}, 1), EFAULT);
    CHECK_FAILS(writev(fd, &(struct iovec){good, -1UL}, 1), EINVAL);
    CHECK_FAILS(syscall(SYS_poll, good, INT_MAX, 0), EINVAL);
    CHECK_FAILS(syscall(SYS_select, -1, good, NULL, NULL, NULL), EINVAL);
    CHECK_FAILS(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8), EFAULT);
    CHECK_FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8), EFAULT);
  }
  Expect(fd, "0123456789");

  // A path may end at the last good byte, but not run past it or go on for too long.
  memset(good, 'a', kPage);
  CHECK_FAILS(open(bad - 5, O_RDONLY), EFAULT);
  CHECK_FAILS(open(good, O_RDONLY), ENAMETOOLONG);
  CHECK(open(strcpy(bad - 5, "file"), O_RDONLY) >= 0);
  // A length may promise more than there is, as long as the result fits.
  CHECK(syscall(SYS_pread64, fd, bad - 10, 100, 0) == 10 && bad[-1] == '9');

  const int unbound = socket(AF_UNIX, SOCK_DGRAM, 0);
  CHECK_FAILS(syscall(SYS_bind, unbound, good, 100000), EINVAL);
  CHECK_FAILS(syscall(SYS_getsockname, unbound, good, &(int){-1}), EINVAL);
  socklen_t length = 0;
  CHECK(getsockname(unbound, NULL, &length) == 0 && length == sizeof(sa_family_t));
  CHECK_FAILS(syscall(SYS_ioctl, 99, 0x7777), EBADF);
  CHECK_FAILS(syscall(SYS_fcntl, 99, 0x7777), EBADF);
  CHECK_FAILS(syscall(SYS_sendmsg, unbound, bad, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_execve, "/bin/true", bad, NULL), EFAULT);
  printf("process %d\n", getpid());
  return Done();
}
