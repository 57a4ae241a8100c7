// Locked instructions in the forms that are hard to patch or to repeat.

#include "tests/threads/workers.h"

enum { kRounds = 200 };

static uint32_t token;
static uint8_t bytes[8] __attribute__((aligned(8)));
static uint16_t half;
static uint64_t bits[2];
static int64_t balance;
static unsigned __int128 wide;

// Two bytes long, and both it and the next instruction are targets of jumps.
uint32_t Exchange(uint32_t* place, uint32_t value, int way);
__asm__(
    ".pushsection .text\n"
    ".type Exchange, @function\n"
    "Exchange:\n"
    "  .cfi_startproc\n"
    "  mov %esi, %eax\n"
    "  cmp $1, %edx\n"
    "  je 1f\n"
    "  ja 2f\n"
    "  nop\n"
    "1: xchg %eax, (%rdi)\n"
    "2: ret\n"
    "  .cfi_endproc\n"
    ".size Exchange, .-Exchange\n"
    ".popsection\n");

ROUND(ShortExchange) {
  CHECK(Exchange(&token, 99, 2) == 99);
  const uint32_t before = Exchange(&token, self->id, Roll(self, 2));
  CHECK(before <= kWorkers);
  Note(self, before);
}

ROUND(EveryWidth) {
  Note(self, __atomic_fetch_add(&bytes[Roll(self, 8)], 1, __ATOMIC_RELAXED));
  Note(self, __atomic_exchange_n(&half, self->id, __ATOMIC_RELAXED));
  uint64_t low = 0;
  uint64_t high = 0;
  // NOLINTNEXTLINE(bugprone-infinite-loop): the instruction sets it.
  for (bool swapped = false; !swapped;) {
    __asm__ volatile("lock cmpxchg16b %0"
                     : "+m"(wide), "+a"(low), "+d"(high), "=@ccz"(swapped)
                     : "b"(low + 1), "c"(high * 31 + self->id));
  }
  Note(self, high);
}

// The results are in the flags alone. The bit's number reaches past the operand.
ROUND(Flags) {
  bool was_set;
  __asm__ volatile("lock btcq %2, %0" : "+m"(bits), "=@ccc"(was_set) : "r"(Roll(self, 2) * 67));
  Note(self, was_set);
  bool zero;
  __asm__ volatile("lock incq %0" : "+m"(balance));
  Dawdle(self);
  __asm__ volatile("lock decq %0" : "+m"(balance), "=@ccz"(zero));
  Note(self, zero);
}

// A leaf function keeps data below its stack pointer, and a locked instruction may address it.
__attribute__((noinline)) static uint64_t UseRedZone(uint64_t value) {
  volatile uint64_t kept[8];
  for (int i = 0; i < 8; ++i) kept[i] = value;
  __atomic_fetch_add(&kept[3], 1, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  uint64_t sum = 0;
  for (int i = 0; i < 8; ++i) sum += kept[i];
  return sum;
}

ROUND(PrivateOperands) {
  static _Thread_local uint64_t own;
  CHECK(UseRedZone(self->id) == 8 * self->id + 1);
  CHECK(__atomic_fetch_add(&own, 1, __ATOMIC_RELAXED) == self->seen++);
}

int main(void) {
  RunWorkers("short", ShortExchange, kRounds);
  RunWorkers("widths", EveryWidth, kRounds);
  CHECK((uint64_t)wide == kWorkers * kRounds);
  RunWorkers("flags", Flags, kRounds);
  CHECK(balance == 0);
  RunWorkers("private", PrivateOperands, kRounds);
  return Done();
}
