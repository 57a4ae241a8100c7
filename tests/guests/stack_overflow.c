// Stacks overflow at the same depth in every variant, which a handler on another stack sees.

#include <setjmp.h>
#include <sys/resource.h>

#include "tests/guests/guest.h"

static sigjmp_buf escape;
static volatile long depth;

HANDLER(Escape) { siglongjmp(escape, 1); }

static int Descend(const volatile char* above) {
  volatile char frame[500];
  frame[0] = *above;
  return ++depth < 0 ? 0 : Descend(frame) + frame[0];
}

static void* Overflow(void* unused) {
  const size_t size = 1 << 16;
  CHECK(sigaltstack(&(stack_t){.ss_sp = Guarded(size), .ss_size = size}, NULL) == 0);
  depth = 0;
  if (sigsetjmp(escape, 1) == 0) Descend("");
  CHECK(depth > 1000);
  printf("depth %ld\n", depth);
  return unused;
}

int main(void) {
  // Followers have to take over this limit, whatever their own is.
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
  limit.rlim_cur = 2 << 20;
  CHECK(setrlimit(RLIMIT_STACK, &limit) == 0);

  Handle(SIGSEGV, Escape, SA_ONSTACK);
  Overflow(NULL);
  Join(StartThread(Overflow, NULL));
  return Done();
}
