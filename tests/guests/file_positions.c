// Writes move the descriptor's position, also one that appends or that two processes share.

#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

enum { kLines = 200 };

static void WriteLines(int file, const char* line) {
  for (int i = 0; i < kLines; ++i) {
    const struct iovec halves[] = {{(char*)line, 1}, {(char*)line + 1, 1}};
    CHECK((i % 2 == 0 ? write(file, line, 2) : writev(file, halves, 2)) == 2);
  }
}

int main(void) {
  const int file = open("file", O_RDWR | O_CREAT, 0600);
  const int appender = open("file", O_WRONLY | O_APPEND);
  WriteLines(file, "a\n");
  CHECK(lseek(file, 0, SEEK_CUR) == 2 * kLines);
  WriteLines(appender, "b\n");
  CHECK(lseek(appender, 0, SEEK_CUR) == 4 * kLines);
  CHECK(lseek(file, 0, SEEK_CUR) == 2 * kLines);

  const pid_t child = fork();
  WriteLines(file, child == 0 ? "c\n" : "d\n");
  if (child == 0) return 0;
  CHECK(waitpid(child, NULL, 0) == child && lseek(file, 0, SEEK_CUR) == 6 * kLines);
  char text[6 * kLines + 1];
  int counts[4] = {};
  CHECK(pread(file, text, sizeof text, 0) == 6 * kLines);
  for (int i = 0; i < 6 * kLines; i += 2) ++counts[(text[i] - 'a') & 3];
  CHECK(counts[0] == kLines && counts[1] == 0 && counts[2] == kLines && counts[3] == kLines);

  printf("%d shared lines\n", counts[2] + counts[3]);

  // A descriptor that another process takes shares its position too.
  const int taken = open("taken", O_WRONLY | O_CREAT, 0600);
  int ends[2];
  CHECK(pipe(ends) == 0);
  close(taken);
  const pid_t owner = fork();
  if (owner == 0) {
    CHECK(open("taken", O_WRONLY) == taken);
    WriteLines(taken, "f\n");
    Put(ends[1], "ready");
    while (lseek(taken, 0, SEEK_CUR) == 2 * kLines) sched_yield();
    WriteLines(taken, "g\n");
    return 0;
  }
  Expect(ends[0], "ready");
  const int twin = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, owner, 0), taken, 0);
  WriteLines(twin, "h\n");
  CHECK(waitpid(owner, NULL, 0) == owner && lseek(twin, 0, SEEK_END) == 6 * kLines);

  const int null = open("/dev/null", O_WRONLY);
  WriteLines(null, "e\n");
  return Done();
}
