// A small ELF file with something for each scanner to find.

#include <cpuid.h>

int word;
const char banner[] = "GNU C Library (sample)";

unsigned long Seed(unsigned long value) { return value * 2862933555777941757UL; }

int pthread_mutex_lock(int* lock) {
  while (__sync_lock_test_and_set(lock, 1)) {
  }
  __asm__ volatile(".byte 0x0f, 0x1f, 0x80\n.ascii \"mvxa\"\nmovl $0, %0" : "=m"(word));
  return __sync_fetch_and_add(&word, 1);
}

unsigned Leaf(void) {
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  return a + b + c + d;
}
