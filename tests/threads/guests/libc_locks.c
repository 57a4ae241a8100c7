// libc's own locks: stdio, the list of streams, random(), time zones, exit handlers, and fork.

#include "tests/threads/workers.h"

static FILE* shared;
static Ledger ledger;

ROUND(Print) {
  printf("%lu ", self->id);
  fputs("x", stdout);
  putchar('\n');
  if (Roll(self, 32) == 0) fflush(NULL);
  if (ftrylockfile(shared) != 0) {
    Note(self, 1);
    flockfile(shared);
  }
  Enter(&ledger, self);
  fprintf(shared, "%lu\n", self->id);
  funlockfile(shared);
}

ROUND(Read) {
  char line[8];
  CHECK(fgets(line, sizeof line, shared) != NULL && line[1] == '\n');
  Note(self, line[0]);
}

static void Nothing(void) {}

ROUND(Others) {
  Note(self, random());
  const time_t epoch = 86400 * 400;
  struct tm date;
  CHECK(localtime_r(&epoch, &date) != NULL && date.tm_year == 71 && atexit(Nothing) == 0);
  FILE* own = fopen("/dev/null", "w");
  CHECK(own != NULL && fputs("text", own) >= 0 && fclose(own) == 0);
}

// The child gets the allocator in whatever state the other threads have left it.
ROUND(ForkWhileAllocating) {
  char* volatile block = malloc(1 + Roll(self, 5000));
  if (self->id == 1 && self->seen++ % 16 == 0) {
    const pid_t child = fork();
    if (child == 0) _exit(strdup("child") == NULL);
    CHECK(Reap(child) == 0);
  }
  free(block);
}

int main(void) {
  CHECK((shared = fopen("shared", "w+")) != NULL);
  RunOnLedger("print", Print, 100, &ledger);
  rewind(shared);
  RunWorkers("read", Read, 100);
  RunWorkers("others", Others, 20);
  RunWorkers("fork", ForkWhileAllocating, 64);
  return Done();
}
