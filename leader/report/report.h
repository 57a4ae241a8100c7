#ifndef MVX_LEADER_REPORT_REPORT_H_
#define MVX_LEADER_REPORT_REPORT_H_

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/exit_status.h"
#include "proto/report.pb.h"

namespace mvx {

using wire::FollowerReport;
using wire::Report;

// The report of a run that mvx could not start or finish.
Report FailureReport(std::string error = "", int exit_status = kExitFailed);

// Whether the program came to its own end, and was not stopped by mvx.
inline bool RanToItsEnd(const Report& report) {
  return report.outcome() == Report::EXITED || report.outcome() == Report::SIGNALED;
}

// The follower's state as the report and the status page spell it, such as "lost".
std::string StateName(const FollowerReport& follower);

std::string ToJson(const Report& report);

// The lines that tell an operator of a divergence on standard error.
std::string Describe(const wire::Divergence& divergence);
// The same for what was done to a file after one.
std::string Describe(const wire::UnverifiedFile& file);

// Says which run the report is of, and that it has ended now.
void Identify(Report& report, const std::string& name, const std::vector<std::string>& command,
              absl::Time started);

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_REPORT_H_
