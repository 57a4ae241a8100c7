// Data races, which the parallel modes cannot repeat. What a race decides is one of: the "output",
// whether a thread takes a "lock" or makes a "call", or which lock it takes, and so their "order".

#include "tests/threads/workers.h"

static volatile uint64_t racy;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t Race(Worker* self) {
  for (int i = 0; i < 2000; ++i) racy = racy * 31 + self->id;
  return racy >> 20;
}

ROUND(Output) { Note(self, Race(self)); }

ROUND(Lock) {
  if (Race(self) % 2 == 0) return;
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
}

ROUND(Call) {
  if (Race(self) % 2 == 0) getppid();
}

ROUND(Order) {
  pthread_mutex_t* chosen = Race(self) % 2 == 0 ? &mutex : &other_mutex;
  pthread_mutex_lock(chosen);
  Dawdle(self);
  pthread_mutex_unlock(chosen);
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  if (strcmp(arguments[1], "output") == 0) RunWorkers("output", Output, 300);
  if (strcmp(arguments[1], "lock") == 0) RunWorkers("lock", Lock, 300);
  if (strcmp(arguments[1], "call") == 0) RunWorkers("call", Call, 300);
  if (strcmp(arguments[1], "order") == 0) RunWorkers("order", Order, 300);
  return Done();
}
