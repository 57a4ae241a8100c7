// Changes to a folder are seen once each, though every variant asks for them.

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "tests/guests/guest.h"

int main(void) {
  const int fd = inotify_init1(IN_NONBLOCK);
  const int watch = inotify_add_watch(fd, ".", IN_CREATE | IN_MOVE | IN_DELETE);
  CHECK(close(FileWith("old", "")) == 0 && rename("old", "new") == 0 && unlink("new") == 0);

  int* size = GUARDED(int);
  CHECK(ioctl(fd, FIONREAD, size) == 0);
  char* next = Guarded(*size);
  CHECK(read(fd, next, *size) == *size);

  const uint32_t masks[] = {IN_CREATE, IN_MOVED_FROM, IN_MOVED_TO, IN_DELETE};
  const char* end = next + *size;
  for (int i = 0; i < 4; ++i) {
    const struct inotify_event* event = (const struct inotify_event*)next;
    CHECK(event->wd == watch && event->mask == masks[i]);
    CHECK(strcmp(event->name, i < 2 ? "old" : "new") == 0);
    printf("cookie %u\n", event->cookie);
    next += sizeof *event + event->len;
  }
  CHECK(next == end && inotify_rm_watch(fd, watch) == 0);
  return Done();
}
