// A gate sees every kind of change that has been made to memory since the last one.

#include <dlfcn.h>

#include "tests/partial/guests/gates.h"

SEPARATE char* Gate(char* bytes, size_t size, double (*function)(double)) {
  Inside(1);
  if (function != NULL) Show((uint64_t)function(1e6));
  if (bytes == NULL) return memset(malloc(size), 7, size);
  Show(Sum(bytes, size));
  if (size == 1) ++*bytes;
  return bytes;
}

static SEPARATE void Descend(int depth) {
  char frame[64 << 10];
  memset(frame, depth, sizeof frame);
  if (depth > 0) Descend(depth - 1);
  if (depth % 16 == 0) Gate(frame, sizeof frame, NULL);
}

static void ChangeAnonymousMemory(void) {
  size_t size = 8 * kPage;
  char* bytes = memset(Map(size, MAP_PRIVATE), 1, size);
  Gate(bytes, size, NULL);
  // What the gate has written is undone outside.
  --*Gate(bytes, 1, NULL);
  Gate(bytes, size, NULL);
  CHECK(madvise(bytes + kPage, kPage, MADV_DONTNEED) == 0);
  Gate(bytes, size, NULL);
  bytes = mremap(bytes, size, 600 * kPage, MREMAP_MAYMOVE);
  size = 600 * kPage;
  bytes[size - 1] = 2;
  Gate(bytes, size, NULL);
  CHECK(mmap(bytes, 2 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == bytes);
  Gate(bytes, size, NULL);
  for (char value = 3; value < 6; ++value) {
    CHECK(mprotect(bytes, kPage, PROT_READ | PROT_WRITE) == 0);
    bytes[9] = value;
    CHECK(mprotect(bytes, kPage, PROT_READ) == 0);
    Gate(bytes, size, NULL);
  }
  CHECK(munmap(bytes, size) == 0);
}

static void ChangeHeap(void) {
  for (size_t size = 100; size < 2000000; size *= 6) {
    char* outer = memset(malloc(size), 5, size);
    char* inner = Gate(NULL, size, NULL);
    inner[size / 2] = 9;
    Gate(inner, size, NULL);
    Gate(outer, size, NULL);
    free(inner);
    free(outer);
  }
}

int main(void) {
  ChangeAnonymousMemory();
  ChangeHeap();
  Descend(32);

  const int file = open("data", O_RDWR | O_CREAT, 0600);
  CHECK(write(file, "from a file", 11) == 11);
  char* text = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  Gate(text, 11, NULL);
  // The kernel writes to memory too.
  CHECK(pread(file, text + 100, 11, 0) == 11);
  Gate(text, kPage, NULL);

  for (int round = 0; round < 2; ++round) {
    void* library = dlopen("libm.so.6", RTLD_LAZY);
    CHECK(library != NULL);
    Gate(text, 2, (double (*)(double))dlsym(library, "cbrt"));
    dlclose(library);
  }
  Outside();
  return Done();
}
