// exec_with_client PORT: has a second thread and a held reply when it executes /bin/echo.

#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static void* Rest(void* nothing) { return pause() == 0 ? NULL : nothing; }

int main(int argc, char** argv) {
  CHECK(argc == 2);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, Rest, NULL) == 0);
  const int peer = socket(AF_INET, SOCK_STREAM, 0);
  const struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons(atoi(argv[1])),
                                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  CHECK(connect(peer, (const struct sockaddr*)&address, sizeof address) == 0);
  for (int i = 0; i < 10; ++i) Put(peer, "held ");
  CHECK(dup2(peer, STDOUT_FILENO) == STDOUT_FILENO);
  Put(peer, "held ");
  return execl("/bin/echo", "echo", "done", NULL);
}
