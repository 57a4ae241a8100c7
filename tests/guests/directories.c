// Changing and listing a folder.

#include <dirent.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "tests/guests/guest.h"

static uint64_t List(const char* path, int expected) {
  DIR* folder = opendir(path);
  uint64_t inodes = 0;
  for (struct dirent* entry; (entry = readdir(folder)) != NULL; --expected) {
    inodes = inodes * 31 + entry->d_ino;
  }
  CHECK(expected == 0 && closedir(folder) == 0);
  return inodes;
}

int main(void) {
  CHECK(mkdir("folder", 0700) == 0 && chdir("folder") == 0);
  const int fd = FileWith("first", "text");
  CHECK(link("first", "second") == 0 && rename("second", "third") == 0);
  CHECK(symlink("first", "link") == 0);
  char* target = Guarded(3);
  CHECK(readlink("link", target, 3) == 3 && memcmp(target, "fir", 3) == 0);
  char* path = Guarded(kPage);
  CHECK(getcwd(path, kPage) == path && strcmp(strrchr(path, '/'), "/folder") == 0);

  const struct timespec times[2] = {{(time_t)&main, UTIME_OMIT}, {1234, 5678}};
  struct stat status;
  CHECK(futimens(fd, times) == 0 && fchmod(fd, 0640) == 0 && stat("link", &status) == 0);
  CHECK(status.st_mtime == 1234 && (status.st_mode & 0777) == 0640 && status.st_nlink == 2);

  if (fsetxattr(fd, "user.colour", "green", 5, 0) == 0) {
    char* value = Guarded(8);
    CHECK(fgetxattr(fd, "user.colour", value, 0) == 5 && Untouched(value, 8));
    CHECK(fgetxattr(fd, "user.colour", value, 8) == 5 && memcmp(value, "green", 5) == 0);
  } else {
    CHECK(errno == EOPNOTSUPP);
  }

  printf("inodes %lx\n", List(".", 5));
  CHECK_FAILS(rmdir("../folder"), ENOTEMPTY);
  return Done();
}
