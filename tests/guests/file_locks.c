// Record locks between two processes, with residue in what the kernel does not read of a flock.

#include "tests/guests/guest.h"

static struct flock Range(short type) {
  struct flock lock;
  LeaveResidue(&lock, sizeof lock);
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = 2;
  lock.l_len = 3;
  return lock;
}

int main(void) {
  const int fd = FileWith("file", "0123456789");
  int asked[2];
  struct flock lock = Range(F_WRLCK);
  CHECK(pipe(asked) == 0 && fcntl(fd, F_SETLK, &lock) == 0);

  const pid_t child = Fork();
  if (child == 0) {
    struct flock* holder = GUARDED(struct flock);
    *holder = Range(F_RDLCK);
    CHECK(fcntl(fd, F_GETLK, holder) == 0 && holder->l_pid == getppid());
    CHECK_FAILS(fcntl(fd, F_SETLK, &lock), EAGAIN);
    Put(asked[1], "!");
    CHECK(fcntl(fd, F_SETLKW, &lock) == 0);
    printf("held by %d\n", holder->l_pid);
    return Done();
  }
  Expect(asked[0], "!");
  lock = Range(F_UNLCK);
  CHECK(fcntl(fd, F_SETLK, &lock) == 0 && Reap(child) == 0);
  return Done();
}
