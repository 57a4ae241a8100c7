// A signal whose frame cannot be written becomes SIGSEGV, which another stack can take.

#include "tests/guests/guest.h"

enum { kStackSize = 16 * kPage };

HANDLER(NeverRuns) { _exit(1); }
HANDLER(Leave) { _exit(info->si_code == SI_KERNEL ? 7 : 1); }

static int SignalWithoutStack(bool handles_segv) {
  const pid_t child = Fork();
  if (child != 0) return Reap(child);
  const stack_t spare = {MapAnonymous(kStackSize, MAP_PRIVATE), 0, kStackSize};
  CHECK(sigaltstack(&spare, NULL) == 0);
  if (handles_segv) Handle(SIGSEGV, Leave, SA_ONSTACK);
  Handle(SIGUSR1, NeverRuns, 0);
  char* closed = mmap(NULL, kStackSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  __asm__ volatile("mov %0, %%rsp; syscall; ud2"
                   :
                   : "r"(closed + kStackSize), "a"(SYS_kill), "D"(getpid()), "S"(SIGUSR1)
                   : "rcx", "r11");
  return 1;
}

// Followers have to run up to a fault that kills, or the parent would see less of the child's work.
static int FaultWithoutStack(void) {
  volatile int* progress = MapAnonymous(kPage, MAP_SHARED);
  const pid_t child = Fork();
  if (child != 0) return Reap(child) == 128 + SIGSEGV ? *progress : 0;
  Handle(SIGSEGV, NeverRuns, 0);
  while (*progress < 5000000) ++*progress;
  __asm__ volatile("mov $8, %rsp; push %rax");
  return 0;
}

int main(void) {
  const int progress = FaultWithoutStack();
  CHECK(progress == 5000000);
  CHECK(SignalWithoutStack(true) == 7 && SignalWithoutStack(false) == 128 + SIGSEGV);
  printf("process %d\n", getpid());
  return Done();
}
