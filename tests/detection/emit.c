// emit VALUE OFFSET FD: writes a buffer of bytes that a terminal would obey, with a value at
// OFFSET.

#include "tests/guests/guest.h"

static uint64_t Value(const char* name) {
  if (strcmp(name, "code") == 0) return (uintptr_t)&Value;
  if (strcmp(name, "canary") == 0) return Canary();
  if (strcmp(name, "stack") == 0) return (uintptr_t)__builtin_frame_address(0);
  if (strcmp(name, "heap") == 0) return (uintptr_t)malloc(1);
  CHECK(strcmp(name, "mapping") == 0);
  return (uintptr_t)MapAnonymous(kPage, MAP_PRIVATE);
}

__attribute__((noipa)) static void Emit(int fd, const char* bytes, size_t size) {
  CHECK(write(fd, bytes, size) == (ssize_t)size);
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  static const char kHostile[] = "\033[2J\r\n\"\\\377\233";  // With its NUL.
  const size_t offset = atoi(argv[2]);
  const size_t size = offset + 64;
  char* bytes = malloc(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = kHostile[i % sizeof kHostile];
  const uint64_t value = Value(argv[1]);
  memcpy(bytes + offset, &value, sizeof value);

  for (int i = 0; i < 20; ++i) CHECK_FAILS(access("\033]0;title\a", F_OK), ENOENT);
  CHECK_FAILS(rmdir("just before"), ENOENT);
  Emit(atoi(argv[3]), bytes, size);
  return 0;
}
