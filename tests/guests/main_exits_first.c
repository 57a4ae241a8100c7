// The process lives on, with all its abilities, after its first thread has ended.

#include "tests/guests/guest.h"

static pthread_t first;

static void* Identify(void* unused) {
  printf("thread %d of %d\n", gettid(), getpid());
  return unused;
}

static void* Survive(void* unused) {
  CHECK(Join(first) == &first);
  const int fd = FileWith("file", "text");
  const char* text = mmap(NULL, 4, PROT_READ, MAP_PRIVATE, fd, 0);
  CHECK(text != MAP_FAILED && memcmp(text, "text", 4) == 0);
  Join(StartThread(Identify, NULL));

  const pid_t child = Fork();
  if (child == 0) _exit(4);
  CHECK(Reap(child) == 4);
  Done();
  return unused;
}

int main(void) {
  first = pthread_self();
  StartThread(Survive, NULL);
  pthread_exit(&first);
}
