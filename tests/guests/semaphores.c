// Two processes take turns through System V semaphores.

#include <sys/sem.h>

#include "tests/guests/guest.h"

static int set;

static void Add(unsigned short semaphore, short amount) {
  CHECK(semop(set, &(struct sembuf){semaphore, amount, 0}, 1) == 0);
}

int main(void) {
  set = semget(IPC_PRIVATE, 2, 0600);
  // The value is an int within a union of pointers, so the upper half is residue.
  CHECK(semctl(set, 0, SETVAL, (Canary() << 32) | 1) == 0 && semctl(set, 0, GETVAL) == 1);

  const int log = FileWith("log", "");
  const pid_t child = Fork();
  const unsigned short own = child == 0;
  for (int i = 0; i < 4; ++i) {
    Add(own, -1);
    Put(log, own ? "c" : "p");
    Add(!own, 1);
  }
  if (child == 0) return 0;
  CHECK(Reap(child) == 0 && lseek(log, 0, SEEK_SET) == 0);
  Expect(log, "pcpcpcpc");

  CHECK_FAILS(semtimedop(set, &(struct sembuf){1, -1, 0}, 1, &(struct timespec){0, 1000000}),
              EAGAIN);
  unsigned short* values = Guarded(2 * sizeof(short));
  struct {
    unsigned short values[2];
    char residue[64];
  } given = {{3, 4}, ""};
  LeaveResidue(given.residue, sizeof given.residue);
  CHECK(semctl(set, 0, SETALL, given.values) == 0 && semctl(set, 0, GETALL, values) == 0);
  CHECK(values[0] == 3 && values[1] == 4);
  struct semid_ds* state = GUARDED(struct semid_ds);
  CHECK(semctl(set, 0, IPC_STAT, state) == 0 && state->sem_nsems == 2);
  CHECK(semctl(set, 0, IPC_RMID) == 0);
  printf("set %d, used at %ld\n", set, state->sem_otime);
  return Done();
}
