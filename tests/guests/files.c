// Reading, writing and asking about a file. Results fill exactly the bytes that they should.

#include <sys/stat.h>
#include <sys/vfs.h>

#include "tests/guests/guest.h"

int main(void) {
  const int fd = FileWith("file", "0123456789");
  char* text = Guarded(32);
  CHECK(read(fd, text, 32) == 10 && memcmp(text, "0123456789", 10) == 0);
  CHECK(Untouched(text + 10, 22));
  CHECK(read(fd, text, 32) == 0);
  CHECK(pwrite(fd, "ab", 2, 4) == 2);
  CHECK(pread(fd, text, 4, 3) == 4 && memcmp(text, "3ab6", 4) == 0);
  CHECK(ftruncate(fd, 6) == 0 && fsync(fd) == 0 && lseek(fd, 0, SEEK_END) == 6);

  struct stat* status = GUARDED(struct stat);
  CHECK_FAILS(stat("missing", status), ENOENT);
  CHECK(Untouched(status, sizeof *status));
  CHECK(fstat(fd, status) == 0 && status->st_size == 6);
  struct statx* extended = GUARDED(struct statx);
  CHECK(statx(AT_FDCWD, "file", 0, STATX_INO, extended) == 0 &&
        extended->stx_ino == status->st_ino);
  struct statfs* system = GUARDED(struct statfs);
  CHECK(fstatfs(fd, system) == 0 && system->f_bsize > 0);

  // Without O_CREAT the mode is ignored, as is the upper half of the flags.
  const long again = syscall(SYS_openat, AT_FDCWD, "file", (Canary() << 32) | O_RDONLY, Canary());
  Expect((int)again, "0123ab");

  printf("inode %lu, changed at %ld\n", status->st_ino, status->st_ctim.tv_nsec);
  return Done();
}
