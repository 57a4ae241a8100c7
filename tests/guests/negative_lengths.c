// The kernel rejects a negative length unread, so what lies behind the buffer must not matter.

#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "tests/guests/guest.h"

int main(void) {
  long buffer[64] = {1};
  LeaveResidue(buffer + 1, sizeof buffer - sizeof(long));
  const int file = FileWith("file", "");
  const long length = -1;

  CHECK_FAILS(syscall(SYS_write, file, buffer, length), EFAULT);
  CHECK_FAILS(syscall(SYS_pwrite64, file, buffer, length, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_fsetxattr, file, "user.name", buffer, length, 0), E2BIG);
  CHECK_FAILS(syscall(SYS_mq_timedsend, file, buffer, length, 0, NULL), EBADF);
  CHECK_FAILS(syscall(SYS_msgsnd, 0, buffer, length, 0), EINVAL);
  CHECK_FAILS(syscall(SYS_semop, 0, buffer, length), E2BIG);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  CHECK_FAILS(syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, buffer, length), EINVAL);

  printf("%ld bytes written\n", lseek(file, 0, SEEK_END));
  return Done();
}
