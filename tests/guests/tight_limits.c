// A process that has used up a limit gets the errors that it would get natively, and no others.

#include <sys/resource.h>

#include "tests/guests/guest.h"

int main(void) {
  const int fd = FileWith("file", "mapped");
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
  while (dup(fd) >= 0) continue;
  CHECK(errno == EMFILE);
  CHECK(strcmp(mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, fd, 0), "mapped") == 0);

  // All of this program fits, though the monitor's buffers in it would not.
  enum { kAmple = 8 << 20 };
  struct rlimit locked;
  CHECK(getrlimit(RLIMIT_MEMLOCK, &locked) == 0);
  CHECK(mlockall(MCL_CURRENT) == 0 || locked.rlim_cur < kAmple);
  printf("process %d\n", getpid());
  return Done();
}
