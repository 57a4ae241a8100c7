// Makes nothing but the cheapest system call.

#include <unistd.h>

int main(void) {
  for (int i = 0; i < 5000000; ++i) getppid();
  return 0;
}
