// Children that borrow their parent's memory until they exec or exit.

#include <spawn.h>
#include <sys/stat.h>

#include "tests/guests/guest.h"

static void Vfork(void) {
  static volatile int error;
  const pid_t child = vfork();
  if (child == 0) {
    execl("missing", "missing", NULL);
    error = errno;
    execl("/proc/self/exe", "spawn", "child", NULL);
    _exit(1);
  }
  CHECK(error == ENOENT && Reap(child) == 5);
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "child") == 0) return 5;
  Vfork();

  CHECK(close(FileWith("script", "#!/bin/sh\necho \"$1 $WORD\"\n")) == 0);
  char* arguments[] = {"script", "first", NULL};
  char* environment[] = {"WORD=second", NULL};
  pid_t child;
  CHECK(posix_spawn(&child, "./script", NULL, NULL, arguments, environment) == EACCES);

  int ends[2];
  posix_spawn_file_actions_t actions;
  CHECK(chmod("script", 0700) == 0 && pipe2(ends, O_CLOEXEC) == 0);
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  CHECK(posix_spawn(&child, "./script", &actions, NULL, arguments, environment) == 0);
  Expect(ends[0], "first second\n");
  CHECK(Reap(child) == 0 && WEXITSTATUS(system("exit 3")) == 3);

  printf("child %d\n", child);
  return Done();
}
