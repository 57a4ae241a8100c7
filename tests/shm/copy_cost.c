// Times memcpy into a segment: copy_cost SECONDS patchable|unpatchable SIZE... For each size it
// prints the nanoseconds of one copy.

#include <link.h>
#include <time.h>

#include "tests/shm/segment.h"

enum { kLargest = 4 << 20 };

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// mvx patches no code that the program can write to.
static int MakeWritable(struct dl_phdr_info* image, size_t size, void* unused) {
  (void)size, (void)unused;
  for (const ElfW(Phdr)* part = image->dlpi_phdr; part < image->dlpi_phdr + image->dlpi_phnum;
       ++part) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_X) || !strstr(image->dlpi_name, "libc.so"))
      continue;
    const uintptr_t start = image->dlpi_addr + part->p_vaddr;
    CHECK(mprotect((void*)(start & -kPage), part->p_memsz + start % kPage,
                   PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  }
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 3);
  if (strcmp(argv[2], "unpatchable") == 0) dl_iterate_phdr(MakeWritable, NULL);
  const int fd = memfd_create("segment", 0);
  char* source = memset(malloc(kLargest), 'x', kLargest);
  CHECK(write(fd, source, kLargest) == kLargest);
  void* shared = mmap(NULL, kLargest, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  void* (*volatile copy)(void*, const void*, size_t) = memcpy;
  for (int i = 3; i < argc; ++i) {
    const size_t size = atol(argv[i]);
    CHECK(size <= kLargest);
    const double began = Now();
    long copies = 0;
    // Each batch is as large as all before it, so that reading the clock does not count.
    do {
      for (long left = copies + 1; left > 0; --left, ++copies) copy(shared, source, size);
    } while (Now() - began < atof(argv[1]));
    printf("%f\n", (Now() - began) * 1e9 / copies);
  }
  return 0;
}
