// refused CALL: makes a call that mvx does not pass on, three times, and prints each error.

#include <sys/ioctl.h>
#include <sys/ptrace.h>

#include "tests/guests/guest.h"

enum { kWrite32 = 4, kUnassigned = 400, kUnknownRequest = 0x7e57 };

// Only an address below 4 GiB can be passed, which a program that is not a PIE has.
static long Write32(void) {
  long result = kWrite32;
  __asm__ volatile("int $0x80"
                   : "+a"(result)
                   : "b"(STDOUT_FILENO), "c"("leaked\n"), "d"(7)
                   : "r8", "r9", "r10", "r11", "memory");
  errno = -(int)result;
  return (int)result < 0 ? -1 : result;
}

static long Call(const char* name) {
  static char zeros[256];
  if (strcmp(name, "number") == 0) return syscall(kUnassigned);
  if (strcmp(name, "ioctl") == 0) return ioctl(STDOUT_FILENO, kUnknownRequest, zeros);
  if (strcmp(name, "int80") == 0) return Write32();
  if (strcmp(name, "x32") == 0) {
    return syscall(__X32_SYSCALL_BIT | SYS_write, STDOUT_FILENO, "leaked\n", 7);
  }
  if (strcmp(name, "ptrace") == 0) return ptrace(PTRACE_PEEKDATA, getpid(), zeros, NULL);
  if (strcmp(name, "mq_notify") == 0) {
    return syscall(SYS_mq_notify, -1, &(struct sigevent){.sigev_notify = SIGEV_THREAD});
  }
  if (strcmp(name, "rseq") == 0) return syscall(SYS_rseq, zeros, 32, 0, 0);
  CHECK(strcmp(name, "io_uring") == 0);
  return syscall(SYS_io_uring_setup, 1, zeros);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  for (int i = 0; i < 3; ++i) puts(Call(argv[1]) == -1 ? strerrorname_np(errno) : "succeeded");
  return 0;
}
