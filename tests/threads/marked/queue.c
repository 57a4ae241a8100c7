// A lock-free queue for many producers and consumers, whose loads and stores are plain moves.

#include <stdatomic.h>

#include "tests/threads/workers.h"

enum { kCells = 8, kRounds = 500 };

// A cell is free for position p when its turn is p, and full when it is p + 1.
static struct {
  atomic_size_t turn;
  uint64_t value;
} cells[kCells];
static atomic_size_t head;
static atomic_size_t tail;
static _Atomic uint64_t total;
static _Atomic unsigned __int128 pair;

static size_t Claim(Worker* self, atomic_size_t* end, size_t ahead) {
  while (true) {
    size_t position = atomic_load_explicit(end, memory_order_relaxed);
    const size_t turn = atomic_load_explicit(&cells[position % kCells].turn, memory_order_acquire);
    if (turn == position + ahead && atomic_compare_exchange_weak(end, &position, position + 1)) {
      return position;
    }
    Note(self, turn);
    if (turn < position + ahead) sched_yield();
  }
}

ROUND(PushThenPop) {
  size_t position = Claim(self, &tail, 0);
  cells[position % kCells].value = self->id;
  atomic_store_explicit(&cells[position % kCells].turn, position + 1, memory_order_release);
  Dawdle(self);
  position = Claim(self, &head, 1);
  const uint64_t value = cells[position % kCells].value;
  atomic_store_explicit(&cells[position % kCells].turn, position + kCells, memory_order_release);
  Note(self, value);
  total += value;
}

ROUND(SixteenBytes) {
  const unsigned __int128 seen = pair;
  CHECK((uint64_t)seen == (uint64_t)(seen >> 64));
  Note(self, seen);
  pair = (unsigned __int128)self->seen << 64 | (uint64_t)self->seen;
  Note(self, self->id);
}

int main(void) {
  for (size_t i = 0; i < kCells; ++i) cells[i].turn = i;
  RunWorkers("queue", PushThenPop, kRounds);
  CHECK(total == kRounds * kWorkers * (kWorkers + 1) / 2);
  RunWorkers("pair", SixteenBytes, kRounds);
  return Done();
}
