#include "base/process/startup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/files.h"

namespace mvx {

std::vector<int> ClaimInheritedDescriptors() {
  std::vector<int> descriptors = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  for (const int fd : NumberedEntries("/proc/self/fd")) {
    if (fd > STDERR_FILENO) descriptors.push_back(fd);
  }
  // What survived exec is open and not close-on-exec, unlike the listing's own descriptor.
  std::erase_if(descriptors, [](int fd) { return fcntl(fd, F_GETFD) != 0; });
  std::ranges::sort(descriptors);

  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    // open takes the lowest free number, which is this one.
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
  return descriptors;
}

std::string OwnExecutable() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error);
}

absl::Status ReturnToCallersFolder() {
  const char* variable = std::getenv("BUILD_WORKING_DIRECTORY");
  if (variable == nullptr) return absl::OkStatus();
  // All that runs under `bazel run` inherits the variable, wherever it has gone since.
  std::error_code error;
  const std::string current = std::filesystem::current_path(error);
  if (!current.starts_with(OwnExecutable() + ".runfiles/")) return absl::OkStatus();

  const std::string folder = variable;
  if (chdir(folder.c_str()) != 0 || setenv("PWD", folder.c_str(), 1) != 0) {
    return ErrnoError("cannot return to " + folder);
  }
  return absl::OkStatus();
}

}  // namespace mvx
