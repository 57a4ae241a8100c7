// The trusted part does what followers could not repeat, and a gate reads the outcome.

#include <linux/aio_abi.h>
#include <sys/shm.h>
#include <x86intrin.h>

#include "tests/partial/guests/gates.h"

SEPARATE void Gate(char* bytes, size_t size) {
  if (size > 0) Inside(1);
  Show(Sum(bytes, size) + __rdtsc());
  if (size > 0 && getenv("WRITE") != NULL) bytes[0] = '!';
}

static void* Idle(void* unused) {
  pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  if (getenv("THREAD") != NULL) CHECK(pthread_create(&thread, NULL, Idle, NULL) == 0);
  const int file = open("segment", O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, 64 * kPage) == 0);
  char* segment = mmap(NULL, 64 * kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(segment != MAP_FAILED);
  for (int round = 0; round < 3; ++round) {
    snprintf(segment, kPage, "%d %p %llu", round, (void*)main, __rdtsc());
    Gate(segment, round == 0 ? 0 : kPage);
    CHECK(pwrite(file, "by the kernel", 13, 100 + round) == 13);
    Gate(segment, round == 0 ? 0 : kPage);
  }

  const int id = shmget(IPC_PRIVATE, kPage, 0600);
  char* attached = shmat(id, NULL, 0);
  shmctl(id, IPC_RMID, NULL);
  CHECK(attached != MAP_FAILED);
  Gate(memcpy(attached, "System V", 8), 8);
  CHECK(shmdt(attached) == 0);

  aio_context_t context = 0;
  char copy[16] = "";
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_PREAD,
                         .aio_fildes = file,
                         .aio_buf = (uintptr_t)copy,
                         .aio_nbytes = 13,
                         .aio_offset = 102};
  struct io_event event;
  CHECK(syscall(SYS_io_setup, 1, &context) == 0);
  CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb*){&request}) == 1);
  CHECK(syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1);
  CHECK(strcmp(copy, "by the kernel") == 0);
  Gate(copy, sizeof copy);
  return Done();
}
