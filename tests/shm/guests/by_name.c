// Two programs that find the same segment by its name, and count in it under a lock.

#include "tests/shm/segment.h"

enum { kSteps = 30 };

struct Shared {
  pthread_mutex_t mutex;
  int arrived;
  long count;
  long order;
  char greeting[8];
};

int main(int argc, char** argv) {
  const int fd = OpenSegment("counts", 2 * kPage);
  if (argc == 1) CHECK(pwrite(fd, "hello", 6, offsetof(struct Shared, greeting)) == 6);
  if (argc == 1) CHECK(pwrite(fd, "more", 5, kPage) == 5);
  struct Shared* shared = MapSegment(fd, kPage);
  CHECK(strcmp(shared->greeting, "hello") == 0);
  pid_t child = 0;
  if (argc == 1) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(&shared->mutex, &attributes) == 0);
    child = Fork();
    if (child == 0) _exit(execl(argv[0], argv[0], "second", NULL));
  }
  for (int arrived = 0, added = 1; arrived < 2; added = 0, usleep(1000)) {
    pthread_mutex_lock(&shared->mutex);
    arrived = shared->arrived += added;
    pthread_mutex_unlock(&shared->mutex);
  }
  for (int i = 0; i < kSteps; ++i) {
    pthread_mutex_lock(&shared->mutex);
    ++shared->count;
    shared->order = shared->order * 3 + argc;
    pthread_mutex_unlock(&shared->mutex);
    sched_yield();
  }
  if (argc > 1) return 0;
  CHECK(Reap(child) == 0 && shared->count == 2 * kSteps);
  printf("%lx\n", shared->order);
  const char* grown = mremap(shared, kPage, 2 * kPage, MREMAP_MAYMOVE);
  CHECK(grown != MAP_FAILED && strcmp(grown + kPage, "more") == 0);
  return Done();
}
