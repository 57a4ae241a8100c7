#ifndef MVX_LEADER_REPORT_REPORT_FILE_H_
#define MVX_LEADER_REPORT_REPORT_FILE_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "leader/report/report.h"

namespace mvx {

// The destination of --report. It is opened before the program starts, so a bad path fails early
// and nothing that the program does to that path can redirect the report.
class ReportFile {
 public:
  // Until Write, a regular file holds a report of failure. A leader that is killed thus leaves
  // neither an empty file nor an earlier run's success. Any other content is refused.
  static absl::StatusOr<ReportFile> Create(const std::string& path);

  absl::Status Write(const Report& report) const;
  // Puts what is known so far in that report of failure.
  absl::Status WriteInterim(Report report) const;

 private:
  ReportFile(std::string path, UniqueFd file, bool exclusive)
      : path_(std::move(path)), file_(std::move(file)), exclusive_(exclusive) {}

  std::string path_;
  UniqueFd file_;
  // False for a pipe, a device, or a file that also takes the program's output. Those are only
  // appended to.
  bool exclusive_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_REPORT_FILE_H_
