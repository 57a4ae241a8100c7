// System V segments: attaching, placing, counting and detaching.

#include <sys/shm.h>

#include "tests/shm/segment.h"

static int Attachments(int id) {
  struct shmid_ds status;
  CHECK(shmctl(id, IPC_STAT, &status) == 0);
  return status.shm_nattch;
}

int main(void) {
  Handle(SIGSEGV, LeaveFault, 0);
  const int id = shmget(IPC_PRIVATE, kPage + 1, 0600);
  volatile char* shared = shmat(id, NULL, 0);
  CHECK(shared != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0 && Attachments(id) == 1);
  shared[kPage + 9] = 'v';

  char* place = MapAnonymous(2 * kPage, MAP_PRIVATE);
  CHECK_FAILS(shmat(id, place, 0), EINVAL);
  CHECK_FAILS(shmat(id, place + 1, SHM_REMAP), EINVAL);
  volatile char* reading = shmat(id, place + 1, SHM_REMAP | SHM_RND | SHM_RDONLY);
  CHECK(reading == place && reading[kPage + 9] == 'v' && Attachments(id) == 2);
  CHECK(FAULT_OF(reading[0] = 1) == SIGSEGV);

  const pid_t child = Fork();
  if (child == 0) _exit((shared[0] = Attachments(id)) == 0);
  CHECK(Reap(child) == 0 && reading[0] == 4);

  CHECK_FAILS(shmdt(place + kPage), EINVAL);
  CHECK(shmdt(place) == 0 && Attachments(id) == 1 && FAULT_OF((void)reading[0]) == SIGSEGV);
  CHECK(shmdt((char*)shared) == 0);
  CHECK_FAILS(shmat(id, NULL, 0), EINVAL);
  printf("%d\n", id);
  return Done();
}
