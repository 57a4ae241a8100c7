// Faults that all variants share reach each one's handler with its own addresses.

#include <setjmp.h>
#include <sys/resource.h>

#include "tests/guests/guest.h"

static _Alignas(kPage) volatile char page[kPage];
static sigjmp_buf escape;
static volatile int repaired;

HANDLER(Repair) {
  CHECK(info->si_code == SEGV_ACCERR && info->si_addr == &page[5]);
  CHECK(mprotect((void*)page, kPage, PROT_READ | PROT_WRITE) == 0);
  ++repaired;
}

HANDLER(Escape) { siglongjmp(escape, number); }

int main(void) {
  Handle(SIGSEGV, Repair, SA_RESETHAND);
  CHECK(mprotect((void*)page, kPage, PROT_READ) == 0);
  page[5] = 9;
  CHECK(repaired == 1 && page[5] == 9);

  Handle(SIGILL, Escape, 0);
  Handle(SIGTRAP, Escape, 0);
  Handle(SIGFPE, Escape, 0);
  switch (sigsetjmp(escape, 1)) {
    case 0:
      __asm__ volatile("ud2");
      return 1;
    case SIGILL:
      __asm__ volatile("int3");
      return 1;
    case SIGTRAP:
      return getpid() / page[0];
    case SIGFPE:
      break;
  }

  // The first handler was good for one fault only.
  const pid_t child = Fork();
  if (child == 0) {
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    CHECK(mprotect((void*)page, kPage, PROT_NONE) == 0);
    return page[5];
  }
  CHECK(Reap(child) == 128 + SIGSEGV);
  printf("child %d\n", child);
  return Done();
}
