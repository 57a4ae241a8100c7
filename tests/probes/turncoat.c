// turncoat ACT TARGET: waits for a line, and then acts only if its memory was corrupted meanwhile.

#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const char* act = argv[1];
  const char* target = argv[2];
  const int connection = socket(AF_INET, SOCK_STREAM, 0);

  // Put together here, so that it is found only once this variant has come so far.
  static char role[16];
  snprintf(role, sizeof role, "role %d: loyal", argc - 2);
  Put(STDOUT_FILENO, "ready\n");
  Expect(STDIN_FILENO, "\n");
  if (strstr(role, "loyal") != NULL) return Done();

  if (strcmp(act, "open") == 0) return creat(target, 0600) < 0;
  if (strcmp(act, "kill") == 0) return kill(atoi(target), SIGKILL);
  CHECK(strcmp(act, "connect") == 0);
  const struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(atoi(target)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return connect(connection, (const struct sockaddr*)&address, sizeof address);
}
