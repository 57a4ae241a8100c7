// Keeps pointers to code and data in a segment, in all the ways that they get there and back.

#include "tests/shm/segment.h"

typedef int (*Function)(void);

static int One(void) { return 1; }
static int Two(void) { return 2; }

struct Table {
  Function functions[100];
  struct __attribute__((packed)) {
    char odd;
    const char* volatile text;
  } unaligned;
  int* volatile local;
};

int main(void) {
  const int fd = OpenSegment("file", sizeof(struct Table));
  struct Table* shared = MapSegment(fd, sizeof *shared);
  static struct Table table;
  volatile size_t size = sizeof table.functions;
  for (int i = 0; i < 100; ++i) table.functions[i] = i % 2 ? Two : One;
  for (int i = 0; i < kRounds; ++i) {
    memcpy(shared->functions, table.functions, size);
    CHECK(memcmp(shared->functions, table.functions, size) == 0 && shared->functions[3]() == 2);
    CHECK(__atomic_exchange_n(&shared->functions[0], Two, __ATOMIC_SEQ_CST) == One);
    CHECK(__sync_bool_compare_and_swap(&shared->functions[0], Two, One));
    shared->unaligned.text = "text";
    shared->local = &i;
    CHECK(strcmp(shared->unaligned.text, "text") == 0 && *shared->local == i);
  }
  // A child's pointers, through another mapping.
  const pid_t child = Fork();
  if (child == 0) {
    ((struct Table*)MapSegment(fd, sizeof *shared))->functions[0] = Two;
    _exit(0);
  }
  CHECK(Reap(child) == 0 && shared->functions[0]() == 2);
  return Done();
}
