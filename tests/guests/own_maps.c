// Each variant finds its own code, data and stack in /proc/self/maps, in as many reads.

#include "tests/guests/guest.h"

static char maps[1 << 20];

static void CheckMapped(uintptr_t address, const char* expected) {
  for (const char* line = maps; *line != 0; line = strchr(line, '\n') + 1) {
    uintptr_t start;
    uintptr_t end;
    char permissions[5];
    CHECK(sscanf(line, "%lx-%lx %4s", &start, &end, permissions) == 3);
    if (address < start || address >= end) continue;
    CHECK(strcmp(permissions, expected) == 0);
    return;
  }
  CHECK(!"the address is listed");
}

// As a profiler does.
static void ReadEveryVdso(void) {
  for (const char* name = maps; (name = strstr(name, "[vdso]")) != NULL; ++name) {
    const char* before = memrchr(maps, '\n', name - maps);
    CHECK(memcmp((void*)strtoul(before != NULL ? before + 1 : maps, NULL, 16), "\177ELF", 4) == 0);
  }
}

// As a memory test does.
static void ReadAnonymousMemory(void) {
  for (const char* line = maps; *line != 0; line = strchr(line, '\n') + 1) {
    uintptr_t start;
    unsigned long inode;
    if (sscanf(line, "%lx-%*x rw-p %*x 00:00 %lu", &start, &inode) == 2)
      (void)*(volatile char*)start;
  }
}

static void* Nothing(void* unused) { return unused; }

int main(void) {
  // A call that blocks beside another thread needs a buffer of the monitor's.
  const pthread_t thread = StartThread(Nothing, NULL);
  usleep(1000);
  Join(thread);
  char* heap = malloc(1);
  const int fd = open("/proc/self/maps", O_RDONLY);
  size_t total = 0;
  // An odd size makes reads end in the middle of addresses.
  for (ssize_t size; (size = read(fd, maps + total, 61)) > 0;) total += size;

  CheckMapped((uintptr_t)&main, "r-xp");
  CheckMapped((uintptr_t)&puts, "r-xp");
  CheckMapped((uintptr_t)&guarded_count, "rw-p");
  CheckMapped((uintptr_t)heap, "rw-p");
  CheckMapped((uintptr_t)&heap, "rw-p");
  ReadEveryVdso();
  ReadAnonymousMemory();

  // glibc finds the main thread's stack in the same file.
  pthread_attr_t attributes;
  void* stack;
  size_t size;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  CHECK(pthread_attr_getstack(&attributes, &stack, &size) == 0);
  CHECK((uintptr_t)&stack - (uintptr_t)stack < size);

  printf("%zu bytes\n", total);
  return Done();
}
