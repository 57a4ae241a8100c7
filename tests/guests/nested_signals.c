// Handlers that interrupt handlers, on an alternate stack, and one that never returns.

#include <setjmp.h>

#include "tests/guests/guest.h"

static char alternate[1 << 17];
static char trail[16];
static volatile int steps;
static sigjmp_buf escape;

static void Step(char mark) {
  stack_t stack;
  CHECK((uintptr_t)&stack - (uintptr_t)alternate < sizeof alternate);
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK && stack.ss_sp == alternate);
  trail[steps++] = mark;
}

HANDLER(Inner) {
  CHECK(IsBlocked(SIGUSR1) && !IsBlocked(SIGUSR2));
  Step('i');
  if (steps == 2) raise(SIGUSR2);
}

HANDLER(Outer) {
  Step('(');
  if (steps > 1) siglongjmp(escape, 1);
  raise(SIGUSR2);
  // This one has to wait until the handler has returned.
  raise(SIGUSR1);
  Step(')');
}

int main(void) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL) == 0);
  Handle(SIGUSR1, Outer, SA_ONSTACK);
  Handle(SIGUSR2, Inner, SA_NODEFER);
  if (sigsetjmp(escape, 1) == 0) raise(SIGUSR1);
  CHECK(strcmp(trail, "(ii)(") == 0 && !IsBlocked(SIGUSR1));
  printf("%s in %d\n", trail, getpid());
  return Done();
}
