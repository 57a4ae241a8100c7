// A program maps one segment, and then another that a second program has. A third program that
// maps the first segment has to take turns with both.

#include "tests/shm/segment.h"

enum { kSteps = 200 };

static pid_t Start(char* program, char* role) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const pid_t child = Fork();
  if (child == 0) _exit(dup2(ends[1], STDOUT_FILENO) < 0 || execl(program, program, role, NULL));
  Expect(ends[0], "mapped");
  return child;
}

static uint64_t Count(long* counter) {
  uint64_t order = 0;
  for (int i = 0; i < kSteps; ++i) {
    order = order * 31 + __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
    usleep(1);
  }
  return order;
}

int main(int argc, char** argv) {
  const char* name = argc > 1 && argv[1][0] == '2' ? "counts2" : "counts1";
  long* counter = MapSegment(OpenSegment(name, kPage), kPage);
  if (argc > 1) {
    Put(STDOUT_FILENO, "mapped");
    if (argv[1][0] == '2') pause();
    return printf("%lx\n", Count(counter)) < 0;
  }
  const pid_t second = Start(argv[0], "2");
  MapSegment(OpenSegment("counts2", kPage), kPage);
  const pid_t third = Start(argv[0], "3");
  printf("%lx\n", Count(counter));
  CHECK(Reap(third) == 0 && *counter == 2 * kSteps);
  CHECK(kill(second, SIGKILL) == 0 && Reap(second) == 128 + SIGKILL);
  return Done();
}
