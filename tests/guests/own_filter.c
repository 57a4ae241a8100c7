// A program's seccomp filters refuse, trap and kill, and its children and threads inherit them.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "tests/guests/guest.h"

enum { kAnyArgument = -1 };

static volatile int trapped_call;

HANDLER(NoteTrap) { trapped_call = info->si_errno == 7 ? info->si_syscall : -1; }

static long Install(int call, int first_argument, uint32_t verdict) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first_argument, 0, first_argument != kAnyArgument),
      BPF_STMT(BPF_RET | BPF_K, verdict),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){6, code});
}

static void* WriteTo(void* fd) {
  CHECK_FAILS(write(*(int*)fd, "no", 2), EDOM);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc > 1) return WriteTo(&(int){atoi(argv[1])}) != NULL;
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  struct sock_filter endless[] = {BPF_STMT(BPF_LD | BPF_IMM, 0)};
  CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, endless}), EINVAL);

  // By now the agent makes these writes.
  int fd = FileWith("file", "");
  for (int i = 0; i < 10; ++i) Put(fd, "yes");
  CHECK(Install(SYS_write, fd, SECCOMP_RET_ERRNO | EDOM) == 0);
  CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
  WriteTo(&fd);
  Join(StartThread(WriteTo, &fd));
  pid_t child = Fork();
  if (child == 0) {
    WriteTo(&fd);
    char number[16];
    snprintf(number, sizeof number, "%d", fd);
    execl(argv[0], argv[0], number, NULL);
  }
  CHECK(Reap(child) == 0 && lseek(fd, 0, SEEK_END) == 30);

  Handle(SIGSYS, NoteTrap, 0);
  CHECK(Install(SYS_getpgid, kAnyArgument, SECCOMP_RET_TRAP | 7) == 0);
  syscall(SYS_getpgid, 0);
  CHECK(trapped_call == SYS_getpgid);

  // The stricter of two verdicts holds, whichever came last.
  child = Fork();
  if (child == 0) {
    CHECK(Install(SYS_mkdir, kAnyArgument, SECCOMP_RET_KILL_PROCESS) == 0);
    CHECK(Install(SYS_mkdir, kAnyArgument, SECCOMP_RET_ERRNO | EDOM) == 0);
    return (int)syscall(SYS_mkdir, "folder", 0700);
  }
  CHECK(Reap(child) == 128 + SIGSYS && access("folder", F_OK) != 0);
  printf("child %d\n", child);
  return Done();
}
