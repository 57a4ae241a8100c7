// Data that moves between descriptors without passing through the program.

#include <sys/sendfile.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

int main(void) {
  const int file = FileWith("file", "0123456789");
  int first[2];
  int second[2];
  int sockets[2];
  CHECK(pipe(first) == 0 && pipe(second) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);

  off_t* offset = GUARDED(off_t);
  *offset = 2;
  CHECK(splice(file, offset, first[1], NULL, 3, 0) == 3 && *offset == 5);
  CHECK(tee(first[0], second[1], 100, 0) == 3);
  CHECK(splice(first[0], NULL, sockets[0], NULL, 100, 0) == 3);
  CHECK(sendfile(sockets[0], file, offset, 100) == 5 && *offset == 10);
  Expect(second[0], "234");
  Expect(sockets[1], "23456789");

  const int copy = FileWith("copy", "");
  *offset = 0;
  CHECK(copy_file_range(file, NULL, copy, offset, 4, 0) == 4 && *offset == 4);
  Expect(copy, "0123");
  Expect(file, "456789");

  dprintf(copy, " from %d\n", getpid());
  CHECK(lseek(copy, 0, SEEK_SET) == 0 && sendfile(STDOUT_FILENO, copy, NULL, 100) > 4);
  return Done();
}
