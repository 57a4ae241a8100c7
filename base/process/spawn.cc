#include "base/process/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <utility>

#include "base/exit_status.h"
#include "base/files.h"
#include "base/process/blocked_signals.h"
#include "base/process/startup.h"

namespace mvx {
namespace {

// Unlike dup2, this also clears close-on-exec when the two numbers are the same.
bool Install(int fd, int number) {
  return fd == number ? fcntl(fd, F_SETFD, 0) == 0 : dup2(fd, number) == number;
}

// Runs between fork and exec, so it makes system calls only. Returns if it fails.
void Exec(const char* path, char* const* argv, int socket, int extra, pid_t parent) {
  if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return;
  // Move it out of the way first, as it may have the number that the socket is about to get.
  if (extra >= 0 && (extra = fcntl(extra, F_DUPFD_CLOEXEC, kCompanionExtra + 1)) < 0) return;
  if (!Install(socket, kCompanionSocket)) return;
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (null < 0 || !Install(null, STDIN_FILENO) || !Install(null, STDOUT_FILENO)) return;
  if (fcntl(STDERR_FILENO, F_GETFD) != 0 && !Install(null, STDERR_FILENO)) return;
  if (close_range(kCompanionSocket + 1, ~0U, CLOSE_RANGE_CLOEXEC) != 0) return;
  if (extra >= 0 && !Install(extra, kCompanionExtra)) return;

  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execv(path, argv);
}

}  // namespace

absl::StatusOr<Companion> SpawnCompanion(const std::string& path,
                                         const std::vector<std::string>& arguments, int socket_type,
                                         int extra) {
  const std::string context = "cannot start " + path;
  int ends[2] = {-1, -1};
  if (socketpair(AF_UNIX, socket_type | SOCK_CLOEXEC, 0, ends) != 0) return ErrnoError(context);
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  // The pipe is made after the pair, so its end is above every number that the child overwrites.
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError(context);
  const UniqueFd errors(ends[0]);
  UniqueFd error_sink(ends[1]);

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  const BlockedSignals blocked;
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError(context);
  if (pid == 0) {
    Exec(path.c_str(), argv.data(), theirs.get(), extra, parent);
    const int error = errno;
    [[maybe_unused]] const ssize_t ignored = write(error_sink.get(), &error, sizeof(error));
    _exit(kExitFailed);
  }
  error_sink.Reset();
  int error = 0;
  if (read(errors.get(), &error, sizeof(error)) <= 0) return Companion{pid, std::move(ours)};
  waitpid(pid, nullptr, 0);
  errno = error;
  return ErrnoError(context);
}

absl::StatusOr<std::string> FindCompanion(const std::string& package, const std::string& name) {
  const std::filesystem::path folder = std::filesystem::path(OwnExecutable()).parent_path();
  for (const auto& path : {folder / name, folder.parent_path() / package / name}) {
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path.string();
  }
  return absl::NotFoundError("there is no " + name + " in " + folder.string());
}

absl::StatusOr<UniqueFd> TakeCompanionSocket() {
  struct stat status = {};
  if (fstat(kCompanionSocket, &status) != 0 || !S_ISSOCK(status.st_mode) ||
      fcntl(kCompanionSocket, F_SETFD, FD_CLOEXEC) != 0) {
    return absl::FailedPreconditionError("only mvx itself can start a process in this role");
  }
  return UniqueFd(kCompanionSocket);
}

}  // namespace mvx
