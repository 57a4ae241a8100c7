// A private mapping of a file grows with mremap and with its file, and /proc shows it under the
// file's name.

#include <setjmp.h>

#include "tests/guests/guest.h"

static bool IsListed(const char* suffix) {
  FILE* maps = fopen("/proc/self/maps", "r");
  bool found = false;
  for (char line[1024]; fgets(line, sizeof line, maps) != NULL;) {
    CHECK(strstr(line, "memfd:mvx:") == NULL);
    found |= strlen(line) > strlen(suffix) && strcmp(strchr(line, 0) - strlen(suffix), suffix) == 0;
  }
  fclose(maps);
  return found;
}

static sigjmp_buf escape;
HANDLER(Escape) { siglongjmp(escape, 1); }

static bool IsBeyondEnd(const volatile char* place) {
  if (sigsetjmp(escape, 1) != 0) return true;
  (void)*place;
  return false;
}

static void GrowWithFile(void) {
  const int fd = FileWith("log", "");
  char* view = mmap(NULL, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
  Handle(SIGBUS, Escape, 0);
  CHECK(unlink("log") == 0 && IsBeyondEnd(view));
  CHECK(pwrite(fd, "a", 1, 0) == 1 && view[0] == 'a' && IsBeyondEnd(view + kPage));
  view[0] = '!';
  CHECK(pwrite(fd, "b", 1, kPage) == 1 && pwrite(fd, "c", 1, 2 * kPage) == 1);
  CHECK(view[2 * kPage] == 'c' && view[kPage] == 'b' && view[0] == '!');
}

int main(void) {
  GrowWithFile();
  const int fd = FileWith("view", "");
  for (int page = 0; page < 4; ++page) CHECK(pwrite(fd, &"abcd"[page], 1, page * kPage) == 1);

  char* view = mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, fd, kPage);
  CHECK(view[0] == 'b' && IsListed("/view\n") && IsListed("[vdso]\n"));
  view = mremap(view, kPage, 2 * kPage, MREMAP_MAYMOVE);
  view = mremap(view, 2 * kPage, 3 * kPage, MREMAP_MAYMOVE);
  CHECK(view[0] == 'b' && view[kPage] == 'c' && view[2 * kPage] == 'd');

  char* copy = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
  copy[0] = '!';
  CHECK(close(fd) == 0 && mprotect(copy, kPage, PROT_READ) == 0);
  copy = mremap(copy, kPage, 2 * kPage, MREMAP_MAYMOVE);
  CHECK(copy[0] == '!' && copy[kPage] == 'b');
  printf("process %d\n", getpid());
  return Done();
}
