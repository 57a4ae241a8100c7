// A server with four planted bugs, whose requests come through a segment: victim FILE BUG. A line
// on its input says that a request is there.

#include "tests/shm/segment.h"

static struct {
  void (*volatile handler)(void);
  volatile uint64_t size;
  char request[112];
  char reply[64];
}* shared;

static void Greet(void) { strcpy(shared->reply, "hello"); }

__attribute__((force_align_arg_pointer)) static void Backdoor(void) {
  close(open("backdoor", O_CREAT | O_WRONLY, 0600));
  _exit(0);
}

// The user id is kept under a key that differs wherever the code's address does.
static uint32_t Key(void) { return (uintptr_t)&Key >> 16; }

static struct {
  char name[16];
  volatile uint32_t encoded_user;
} session;

// A real attack needs a leak for these. The test finds them in memory.
struct {
  char mark[32];
  uint64_t backdoor;
  uint64_t key;
} clues;

static uint32_t LogIn(void) {
  session.encoded_user = 1000 ^ Key();
  char* volatile name = session.name;
  memcpy(name, shared->request, shared->size);
  return session.encoded_user ^ Key();
}

__attribute__((noinline, optimize("no-stack-protector"))) static void CopyToStack(void) {
  char buffer[16];
  char* volatile start = buffer;
  memcpy(start, shared->request, shared->size);
  __asm__ volatile("" : : : "memory");  // Nothing else keeps the copy alive.
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  shared = MapSegment(open(argv[1], O_RDWR), kPage);
  const char* bug = argv[2];
  if (strcmp(bug, "function-pointer") == 0) shared->handler = Greet;
  strcpy(clues.mark, bug);
  strcat(clues.mark, "-clues");
  clues.backdoor = (uintptr_t)Backdoor;
  clues.key = Key();
  puts("ready");
  fflush(stdout);
  getchar();

  if (strcmp(bug, "user-id") == 0) {
    if (LogIn() == 0) Backdoor();
  } else if (strcmp(bug, "written-data") == 0) {
    memcpy(shared->reply, LogIn() == 0 ? "secret" : "public", 7);
  } else if (strcmp(bug, "function-pointer") == 0) {
    shared->handler();
  } else {
    CopyToStack();
  }
  return 0;
}
