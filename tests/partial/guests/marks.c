// Gates, trusted stretches and pointers that the source declares. It needs no profile.

#include <setjmp.h>

#include "mvx.h"
#include "tests/partial/guests/gates.h"

static uint64_t Triple(uint64_t value) { return 3 * value; }

static uint64_t table[64] = {[40] = 7};
static uint64_t (*volatile callback)(uint64_t);
static uint64_t* volatile cursor;
static jmp_buf escape;

static SEPARATE void Begin(void) { mvx_enter(); }

static SEPARATE void Abandon(void) {
  mvx_enter();
  longjmp(escape, 1);
}

int main(void) {
  callback = Triple;
  cursor = &table[40];
  double half = getpid() > 0 ? 0.5 : 0;
  mvx_enter();
  Inside(1);
  mvx_exit();
  Outside();

  // Followers have both pointers already, untranslated.
  mvx_declare_pointer(Triple);
  mvx_declare_pointer(table);
  for (int round = 0; round < 3; ++round) {
    Begin();
    mvx_enter();
    Show(callback(*cursor + round) + (uint64_t)(half *= 3));
    mvx_exit();
    Inside(2);
    mvx_trusted_begin();
    Outside();
    table[40] = (uintptr_t)main >> 20;
    mvx_trusted_end();
    Inside(3);
    Show(*cursor);
    mvx_exit();
    Outside();
  }

  if (setjmp(escape) == 0) Abandon();
  Outside();
  return Done();
}
