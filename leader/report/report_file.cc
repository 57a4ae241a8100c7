#include "leader/report/report_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {
namespace {

// Only the owner may read a report, since it quotes the program's data.
constexpr mode_t kMode = 0600;
constexpr size_t kMaxSize = size_t{16} << 20;

absl::Status CannotWrite(const std::string& path, const absl::Status& cause) {
  return {cause.code(),
          absl::StrCat("cannot write the report ", Escape(path), ": ", cause.message(),
                       ".\nGive --report a file that this user can own and write.")};
}

absl::Status NotAReport(const std::string& path) {
  return absl::FailedPreconditionError(
      absl::StrCat(Escape(path),
                   " is not a report, so mvx leaves it as it is.\nGive --report the name of a new "
                   "file, or of an earlier report."));
}

bool IsSameFile(int fd, const struct stat& file) {
  struct stat other = {};
  return fstat(fd, &other) == 0 && other.st_dev == file.st_dev && other.st_ino == file.st_ino;
}

}  // namespace

absl::StatusOr<ReportFile> ReportFile::Create(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, kMode));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    return CannotWrite(path, ErrnoError("open"));
  if (S_ISBLK(status.st_mode)) return NotAReport(path);
  if (!S_ISREG(status.st_mode) || IsSameFile(STDOUT_FILENO, status) ||
      IsSameFile(STDERR_FILENO, status)) {
    return ReportFile(path, std::move(file), /*exclusive=*/false);
  }
  if (status.st_size != 0 && !IsReport(ReadFile(path, kMaxSize).value_or("")))
    return NotAReport(path);
  if (fchmod(file.get(), kMode) != 0) return CannotWrite(path, ErrnoError("chmod"));

  ReportFile result(path, std::move(file), /*exclusive=*/true);
  MVX_RETURN_IF_ERROR(result.WriteInterim({}));
  return result;
}

absl::Status ReportFile::WriteInterim(Report report) const {
  if (!exclusive_) return absl::OkStatus();
  report.set_outcome(Report::FAILED);
  report.set_exit_status(kExitFailed);
  report.set_error("the run has not ended yet, or mvx-leader was killed");
  return Write(report);
}

absl::Status ReportFile::Write(const Report& report) const {
  const std::string json = ToJson(report);
  if (exclusive_ && ftruncate(file_.get(), 0) != 0) {
    return CannotWrite(path_, ErrnoError("truncate"));
  }
  const absl::Status written = WriteAll(file_.get(), json);
  return written.ok() ? written : CannotWrite(path_, written);
}

}  // namespace mvx
