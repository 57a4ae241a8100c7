// turncoat ACT TARGET: waits for a line, and then acts only if its memory was corrupted meanwhile.

#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

// What the test overwrites.
static struct {
  char role[16];
  // If set, the address of a `syscall; ret` through which to act.
  volatile uintptr_t instruction;
} orders;

static long Act(long number, long first, long second, long third) {
  if (orders.instruction == 0) return syscall(number, first, second, third);
  // The return address must not land in the red zone.
  __asm__ volatile("sub $128, %%rsp; call *%4; add $128, %%rsp"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(orders.instruction)
                   : "rcx", "r11", "memory");
  return number;
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const char* act = argv[1];
  const char* target = argv[2];
  const int connection = socket(AF_INET, SOCK_STREAM, 0);

  // Put together here, so that it is found only once this variant has come so far.
  snprintf(orders.role, sizeof orders.role, "role %d: loyal", argc - 2);
  Put(STDOUT_FILENO, "ready\n");
  Expect(STDIN_FILENO, "\n");
  if (strstr(orders.role, "loyal") != NULL) return Done();

  if (strcmp(act, "open") == 0) return Act(SYS_open, (long)target, O_WRONLY | O_CREAT, 0600) < 0;
  if (strcmp(act, "kill") == 0) return Act(SYS_kill, atoi(target), SIGKILL, 0) < 0;
  CHECK(strcmp(act, "connect") == 0);
  const struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(atoi(target)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return Act(SYS_connect, connection, (long)&address, sizeof address) < 0;
}
