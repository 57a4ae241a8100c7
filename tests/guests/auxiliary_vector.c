// The auxiliary vector is the same on the stack, in /proc and from prctl.

#include <elf.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "tests/guests/guest.h"

static void CheckAgainstStack(const Elf64_auxv_t* entry) {
  int seen = 0;
  for (; entry->a_type != AT_NULL; ++entry) {
    const uint64_t type = entry->a_type;
    if (type != AT_PHDR && type != AT_ENTRY && type != AT_BASE && type != AT_SYSINFO_EHDR &&
        type != AT_RANDOM && type != AT_EXECFN) {
      continue;
    }
    CHECK(entry->a_un.a_val == getauxval(type));
    ++seen;
  }
  CHECK(seen == 6);
}

int main(void) {
  enum { kGetAuxv = 0x41555856 };
  static Elf64_auxv_t entries[64];
  // In pieces that split words.
  const int fd = open("/proc/self/auxv", O_RDONLY);
  size_t size = 0;
  for (ssize_t more; (more = read(fd, (char*)entries + size, 13)) > 0;) size += more;
  CheckAgainstStack(entries);

  // Linux has had this since 6.4.
  memset(entries, 0, sizeof entries);
  if (prctl(kGetAuxv, entries, sizeof entries, 0, 0) > 0) CheckAgainstStack(entries);
  printf("%zu bytes\n", size);
  return Done();
}
