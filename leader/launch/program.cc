#include "leader/launch/program.h"

#include <elf.h>
#include <fcntl.h>
#include <paths.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/unique_fd.h"

namespace mvx {
namespace {

constexpr char kDefaultSearchPath[] = "/usr/local/bin:/usr/bin:/bin";
constexpr size_t kSampleSize = 128;

absl::Status CannotRun(absl::StatusCode code, const std::string& path, const std::string& why) {
  return {code, absl::StrCat("cannot run ", Escape(path), ": ", why)};
}

absl::Status CheckExecutable(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) {
      return CannotRun(absl::StatusCode::kNotFound, path,
                       "there is no such file.\nCheck the path.");
    }
    return ErrnoError("cannot run " + Escape(path));
  }
  if (!S_ISREG(status.st_mode)) {
    return CannotRun(absl::StatusCode::kFailedPrecondition, path,
                     "it is not a regular file.\nName an executable or a script.");
  }
  if (faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) != 0) {
    return CannotRun(absl::StatusCode::kPermissionDenied, path,
                     "it is not executable.\nCheck its mode, and that its mount is not noexec.");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Search(const std::string& name, const char* search_path) {
  // A file that cannot be executed is the answer only if no later one can.
  absl::Status refused;
  for (const absl::string_view folder : absl::StrSplit(search_path, ':')) {
    std::string path = absl::StrCat(folder.empty() ? "." : folder, "/", name);
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
    const absl::Status executable = CheckExecutable(path);
    if (executable.ok()) return path;
    refused.Update(executable);
  }
  if (!refused.ok()) return refused;
  return CannotRun(absl::StatusCode::kNotFound, name.empty() ? "''" : name,
                   "it is not in PATH.\nCheck the name, or give a path such as ./program.");
}

}  // namespace

absl::StatusOr<Program> FindProgram(std::vector<std::string> command, const char* search_path) {
  std::string path = command.front();
  if (path.find('/') != std::string::npos) {
    MVX_RETURN_IF_ERROR(CheckExecutable(path));
  } else {
    MVX_ASSIGN_OR_RETURN(path,
                         Search(path, search_path != nullptr ? search_path : kDefaultSearchPath));
  }

  // A file may be executable without being readable. The kernel is then left to judge it.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const absl::StatusOr<std::string> start = ReadAt(file.get(), 0, kSampleSize);
  if (!start.ok() || start->starts_with(ELFMAG) || start->starts_with("#!")) {
    return Program{std::move(path), std::move(command)};
  }
  if (start->find('\0') < start->find('\n')) {
    return CannotRun(absl::StatusCode::kFailedPrecondition, path,
                     "it is neither an ELF executable nor a script.\nName a Linux x86-64 program.");
  }
  command.front() = std::move(path);
  command.insert(command.begin(), _PATH_BSHELL);
  return Program{_PATH_BSHELL, std::move(command)};
}

}  // namespace mvx
