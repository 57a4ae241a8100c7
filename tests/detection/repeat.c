// repeat CALL COUNT: makes one kind of call again and again.

#include "tests/guests/guest.h"

int main(int argc, char** argv) {
  CHECK(argc == 3);
  for (int left = atoi(argv[2]); left > 0; --left) {
    if (strcmp(argv[1], "getppid") == 0) {
      CHECK(getppid() > 0);
    } else if (strcmp(argv[1], "rmdir") == 0) {
      CHECK_FAILS(rmdir("missing"), ENOENT);
    } else {
      Put(STDOUT_FILENO, ".");
    }
  }
  return 0;
}
