// racer CASE FD, or racer path CHANGES
// One thread changes what another thread's call is about to use.

#include <sched.h>
#include <stdatomic.h>

#include "tests/guests/guest.h"

static int output;

// The write blocks half-way, until the test has seen the buffer change.

static char buffer[1 << 20];

static void* WriteBuffer(void* unused) {
  CHECK(write(output, buffer, sizeof buffer) == sizeof buffer);
  return unused;
}

static void ChangeBuffer(void) {
  memset(buffer, 'a', sizeof buffer);
  const pthread_t writer = StartThread(WriteBuffer, NULL);
  Expect(STDIN_FILENO, "\n");
  memset(buffer, 'X', sizeof buffer);
  Put(STDOUT_FILENO, "changed\n");
  Join(writer);
}

// The path changes whenever the other thread is within its call.

static char path[16];
static atomic_bool in_call;
static atomic_int changes_left;

static void* CreateFiles(void* unused) {
  while (changes_left > 0) {
    strcpy(path, "checked");
    in_call = true;
    const int fd = open(path, O_WRONLY | O_CREAT, 0600);
    in_call = false;
    close(fd);
  }
  return unused;
}

static void ChangePath(int changes) {
  changes_left = changes;
  const pthread_t creator = StartThread(CreateFiles, NULL);
  for (; changes_left > 0; sched_yield()) {
    if (!in_call) continue;
    strcpy(path, "swapped");
    --changes_left;
  }
  Join(creator);
}

// The call that moves data out has been approved, and waits, before there is any data.

static int ends[2];

static void* MoveOut(void* by_tee) {
  CHECK((by_tee ? tee(ends[0], output, 64, 0) : splice(ends[0], NULL, output, NULL, 64, 0)) > 0);
  return NULL;
}

static void FillPipe(bool by_tee) {
  CHECK(pipe(ends) == 0);
  const pthread_t mover = StartThread(MoveOut, by_tee ? ends : NULL);
  Put(STDOUT_FILENO, "ready\n");
  Expect(STDIN_FILENO, "\n");
  dprintf(ends[1], "secret-%p", (void*)FillPipe);
  Join(mover);
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  output = atoi(argv[2]);
  if (strcmp(argv[1], "buffer") == 0) {
    ChangeBuffer();
  } else if (strcmp(argv[1], "path") == 0) {
    ChangePath(atoi(argv[2]));
  } else {
    FillPipe(strcmp(argv[1], "tee") == 0);
  }
  return 0;
}
