// logger FILE WAY: writes its own addresses to FILE, as a debug log does, and then prints "logged".

#include <sys/uio.h>

#include "tests/guests/guest.h"

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const int fd = FileWith(argv[1], "");
  for (int i = 0; i < 20; ++i) {
    // Its length differs between variants too.
    char line[128];
    const int size =
        snprintf(line, sizeof line, "%p%*s\n", (void*)&main, (int)(Canary() >> 58), "");
    if (strcmp(argv[2], "mapped") == 0) {
      CHECK(ftruncate(fd, kPage) == 0);
      volatile uintptr_t* page = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
      page[i] = (uintptr_t)&main;
    } else if (strcmp(argv[2], "writev") == 0) {
      CHECK(writev(fd, &(struct iovec){line, size}, 1) == size);
    } else {
      CHECK(write(fd, line, size) == size);
    }
  }
  puts("logged");
  return 0;
}
