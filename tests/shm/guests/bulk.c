// libc's bulk functions do to a segment what they do to private memory. The argument, if any, is
// the largest size.

#include "tests/shm/segment.h"

enum { kCalls = 400 };

static int Sign(int value) { return (value > 0) - (value < 0); }

// Makes call number `which` on `memory`, and returns its result as a number.
static long Call(int which, char* memory, char* other, size_t to, size_t from, size_t size) {
  switch (which % 10) {
    case 0:
      return (char*)memcpy(memory + to, other + from, size) - memory;
    case 1:
      return (char*)mempcpy(other + to, memory + from, size) - other;
    case 2:
      return (char*)memmove(memory + to, memory + from, size) - memory;
    case 3:
      return (char*)memset(memory + to, which % 3 == 0 ? 0 : which, size) - memory;
    case 4: {
      const char* found = memchr(memory + from, other[to], size);
      return found == NULL ? -1 : found - memory;
    }
    case 5:
      return Sign(memcmp(memory + to, memory + from, size));
    case 6:
      memcpy(other + to, memory + from, size);
      other[to + size / 2] += which % 3 - 1;
      return Sign(memcmp(other + to, memory + from, size));
    case 7:
      return Sign(strcmp(memory + to, memory + from));
    case 8:
      memcpy(other + to, memory + from, size);
      return Sign(strcmp(other + to, memory + from));
    default:
      return strlen(memory + from);
  }
}

int main(int argc, char** argv) {
  const size_t largest = argc > 1 ? atoi(argv[1]) : 600;
  const size_t room = 2 * largest + 1;
  const int fd = OpenSegment("file", room);
  char* shared = MapSegment(fd, room);
  char* private = calloc(1, room);
  char* others[] = {calloc(1, room), calloc(1, room)};
  for (size_t i = 0; i + 1 < room; ++i) private[i] = others[0][i] = others[1][i] = Random() % 251;
  CHECK(pwrite(fd, private, room, 0) == (ssize_t)room);

  for (int which = 0; which < kCalls; ++which) {
    const size_t size = Random() % (Random() % 2 ? largest : 40);
    const size_t to = Random() % largest;
    const size_t from = Random() % 2 ? Random() % largest : (to + Random() % 9) % largest;
    CHECK(Call(which, shared, others[0], to, from, size) ==
          Call(which, private, others[1], to, from, size));
  }
  CHECK(memcmp(others[0], others[1], room) == 0);
  CHECK(pread(fd, others[0], room, 0) == (ssize_t)room && memcmp(others[0], private, room) == 0);
  printf("%lx\n", Hash(private, room));
  return Done();
}
