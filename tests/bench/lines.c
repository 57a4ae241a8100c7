// lines DESCRIPTOR|PATH: writes short lines, one in each call.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int inherited = atoi(argv[1]);
  const int fd = inherited != 0 ? inherited : open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0600);
  for (int i = 0; i < 500000; ++i) {
    char line[32];
    const int size = snprintf(line, sizeof line, "line %018d\n", i);
    if (write(fd, line, size) != size) return 1;
  }
  return 0;
}
