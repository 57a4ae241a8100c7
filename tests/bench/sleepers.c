// sleepers COUNT: that many threads exist at once, and take 10,000 short naps between them.

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { kMostThreads = 1000, kNaps = 10000 };

static int count;
static pthread_barrier_t all_there;

static void* Nap(void* unused) {
  pthread_barrier_wait(&all_there);
  for (int naps = kNaps / count; naps > 0; --naps) usleep(1000);
  return unused;
}

int main(int argc, char** argv) {
  static pthread_t threads[kMostThreads];
  count = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
  if (count < 1 || count > kMostThreads) return 2;
  pthread_barrier_init(&all_there, NULL, count);
  for (int i = 0; i < count; ++i) {
    if (pthread_create(&threads[i], NULL, Nap, NULL) != 0) return 1;
  }
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  return 0;
}
