#include "kernel/launch.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/files.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "kernel/tracee.h"

namespace mvx {

absl::StatusOr<pid_t> LaunchTraced(const std::function<void()>& body) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  UniqueFd traced(ends[0]);
  UniqueFd announce(ends[1]);

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = _Fork();
  if (pid == 0) {
    announce.Reset();
    // Without the byte, the monitor died first.
    if (char byte = 0; read(traced.get(), &byte, 1) == 1) body();
    _exit(errno);
  }
  absl::Status status = pid < 0 ? ErrnoError("cannot start a process") : Tracee::Seize(pid);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (status.ok()) {
    MVX_RETURN_IF_ERROR(WriteAll(announce.get(), "."));
    return pid;
  }
  announce.Reset();
  if (pid > 0) waitpid(pid, nullptr, 0);
  return status;
}

void RaiseOwnDescriptorLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace mvx
