"""Writes a C program that has no data race or deadlock, and prints what its schedule was.

usage: python3 -m tests.threads.generator SEED [--marked] > program.c

With --marked it also has atomic loads and stores, and so needs mvx-cc.
"""

import argparse
import random

# Of each kind. Locks are taken in the order of their rank, and the ledger of that rank is theirs.
OBJECTS = 3
LOCKS = (
    ("pthread_mutex_lock(&mutexes[{0}])", "pthread_mutex_unlock(&mutexes[{0}])"),
    ("pthread_rwlock_wrlock(&rwlocks[{0}])", "pthread_rwlock_unlock(&rwlocks[{0}])"),
    ("sem_wait(&semaphores[{0}])", "sem_post(&semaphores[{0}])"),
    ("Occupy({0})", "Vacate({0})"),
    (
        "while (__sync_lock_test_and_set(&spinlocks[{0}], 1)) usleep(10)",
        "__sync_lock_release(&spinlocks[{0}])",
    ),
)
RANKS = len(LOCKS) * OBJECTS

# {0} is an atomic variable, and {1} a small number.
READ_MODIFY_WRITES = (
    "Note(self, __atomic_fetch_add(&{0}, {1}, __ATOMIC_RELAXED));",
    "Note(self, __atomic_exchange_n(&{0}, self->seen, __ATOMIC_ACQ_REL));",
    "Note(self, __atomic_sub_fetch(&{0}, 1, __ATOMIC_SEQ_CST) == 0);",
    "Note(self, __sync_val_compare_and_swap(&{0}, {1}, self->id));",
    "__atomic_fetch_xor(&{0}, {1}, __ATOMIC_RELAXED);",
    "__atomic_fetch_and(&{0}, {1}, __ATOMIC_RELAXED);",
    "__atomic_store_n(&{0}, {1}, __ATOMIC_SEQ_CST);",
)
MOVES = (
    "Note(self, __atomic_load_n(&{0}, __ATOMIC_ACQUIRE));",
    "__atomic_store_n(&{0}, self->seen, __ATOMIC_RELEASE);",
    "Note(self, __atomic_fetch_or(&{0}, {1}, __ATOMIC_RELAXED));",
    "if (__atomic_load_n(&{0}, __ATOMIC_RELAXED) % 4 == 0) getppid();",
)
# {0} is a small number.
OTHERS = (
    "Dawdle(self);",
    'printf("%lu:{0}\\n", self->id);',
    "Note(self, random());",
    "if (Roll(self, 8) == 0) munmap(MapAnonymous({0} * kPage, MAP_PRIVATE), {0} * kPage);",
    "free(__atomic_exchange_n(&parcel, malloc({0} * Roll(self, 3000)), __ATOMIC_ACQ_REL));",
)

PROLOGUE = f"""\
#include <semaphore.h>

#include "tests/threads/workers.h"

enum {{ kObjects = {OBJECTS}, kRanks = {RANKS} }};

static pthread_mutex_t mutexes[kObjects], doors[kObjects];
static pthread_cond_t vacated[kObjects];
static pthread_rwlock_t rwlocks[kObjects];
static sem_t semaphores[kObjects];
int spinlocks[kObjects], occupied[kObjects];
uint8_t a8[kObjects];
uint16_t a16[kObjects];
uint32_t a32[kObjects];
uint64_t a64[kObjects];
void* parcel;
static Ledger ledgers[kRanks];
static uint64_t entries[kWorkers + 1];

static inline void Occupy(int i) {{
  pthread_mutex_lock(&doors[i]);
  while (occupied[i]) pthread_cond_wait(&vacated[i], &doors[i]);
  occupied[i] = true;
  pthread_mutex_unlock(&doors[i]);
}}

static inline void Vacate(int i) {{
  pthread_mutex_lock(&doors[i]);
  occupied[i] = false;
  pthread_cond_signal(&vacated[i]);
  pthread_mutex_unlock(&doors[i]);
}}

static void Visit(int rank, Worker* self) {{
  Enter(&ledgers[rank], self);
  Note(self, ledgers[rank].trail);
  ++entries[self->id];
}}
"""

MAIN = """
int main(void) {{
  for (int i = 0; i < kObjects; ++i) sem_init(&semaphores[i], 0, 1);
{phases}
  uint64_t unmatched = 0;
  for (int i = 0; i < kRanks; ++i) unmatched += ledgers[i].count;
  for (int i = 0; i <= kWorkers; ++i) unmatched -= entries[i];
  CHECK(unmatched == 0);
  printf("trails %lx\\n", Hash(ledgers, sizeof ledgers));
  return Done();
}}
"""


class Generator:
    def __init__(self, seed: int, marked: bool) -> None:
        self._dice = random.Random(seed)
        self._atomics = READ_MODIFY_WRITES + (MOVES * 2 if marked else ())

    def _block(self, lowest_rank: int, depth: int) -> str:
        count = self._dice.randint(1, 3) if depth else self._dice.randint(4, 8)
        return "\n".join(self._statement(lowest_rank, depth) for _ in range(count))

    def _locked(self, lowest_rank: int, depth: int) -> str:
        rank = self._dice.randrange(lowest_rank, RANKS)
        kind, index = divmod(rank, OBJECTS)
        take, give = (call.format(index) for call in LOCKS[kind])
        inside = self._block(rank + 1, depth + 1)
        if "rwlock" in take and self._dice.random() < 0.5:
            read = take.replace("wrlock", "rdlock")
            return f"{read};\nNote(self, ledgers[{rank}].trail);\n{inside}\n{give};"
        body = f"Visit({rank}, self);\n{inside}\n{give};"
        attempt = take.replace("_lock", "_trylock", 1).replace("_wait", "_trywait")
        if take.startswith(("pthread_mutex", "sem")) and self._dice.random() < 0.4:
            return f"if ({attempt} == 0) {{\n{body}\n}} else Note(self, {rank});"
        return f"{take};\n{body}"

    def _statement(self, lowest_rank: int, depth: int) -> str:
        dice = self._dice
        choice = dice.random()
        if choice < 0.35 and lowest_rank < RANKS and depth < 3:
            return self._locked(lowest_rank, depth)
        if choice < 0.45 and depth < 3:
            # The schedule decides what is done next, too.
            return f"if (self->seen >> 8 & 1) {{\n{self._block(lowest_rank, depth + 1)}\n}}"
        if choice < 0.8:
            variable = f"a{dice.choice((8, 16, 32, 64))}[{dice.randrange(OBJECTS)}]"
            return dice.choice(self._atomics).format(variable, dice.randint(1, 7))
        return dice.choice(OTHERS).format(dice.randint(1, 60))

    def program(self) -> str:
        text, phases = PROLOGUE, []
        for phase in range(3):
            roles = [f"{self._locked(0, 1)}\n{self._block(0, 0)}" for _ in range(2)]
            text += f"\nROUND(Phase{phase}) {{\n"
            text += f"if (self->id % 2) {{\n{roles[0]}\n}} else {{\n{roles[1]}\n}}\n}}\n"
            phases.append(f'  RunWorkers("phase {phase}", Phase{phase}, 60);')
        return text + MAIN.format(phases="\n".join(phases))


def generate(seed: int, marked: bool) -> str:
    return Generator(seed, marked).program()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--marked", action="store_true")
    options = parser.parse_args()
    print(generate(options.seed, options.marked))
