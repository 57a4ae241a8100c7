#ifndef MVX_LEADER_REPORT_REPORT_H_
#define MVX_LEADER_REPORT_REPORT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/exit_status.h"
#include "proto/report.pb.h"

namespace mvx {

using wire::FollowerReport;
using wire::Report;
using wire::StopCount;

// The report of a run that mvx could not start or finish.
Report FailureReport(std::string error = "", int exit_status = kExitFailed);

// Whether the program came to its own end, and was not stopped by mvx.
inline bool RanToItsEnd(const Report& report) {
  return report.outcome() == Report::EXITED || report.outcome() == Report::SIGNALED;
}

inline bool IsChecking(const FollowerReport& follower) {
  return follower.state() == FollowerReport::CHECKING;
}
size_t CountChecking(const Report& run);

// Whether the follower has a time and a reason for a loss, even if it has joined again since.
inline bool HasBeenLost(const FollowerReport& follower) {
  return follower.state() == FollowerReport::LOST || follower.lost_at_unix_ns() != 0;
}

// The follower's state as the report and the status page spell it, such as "lost".
std::string StateName(const FollowerReport& follower);
// How far a follower that is joining has come, in a few words.
std::string JoinProgressText(const FollowerReport& follower);
// The number, or "all".
std::string QuorumText(const Report& run);

// A time of the report, as its JSON spells it.
std::string TimeText(int64_t unix_ns);

std::string ToJson(const Report& report);
// The same for the moment of a divergence after which the run may go on. It has no exit status.
std::string ToIncidentJson(const Report& report);
// The same for a run that has not ended, which has a phase in place of an outcome.
std::string ToLiveJson(const Report& report, const std::string& phase);

// Whether a file's text is one of these.
bool IsReport(std::string_view text);

// Both ends of the connection, in a few words.
std::string SuspectText(const wire::Suspect& suspect);
// The lines that tell an operator of a divergence on standard error.
std::string Describe(const wire::Divergence& divergence);
// The same for what was done to a file after one.
std::string Describe(const wire::UnverifiedFile& file);

// A report with only the fields that say which run this is. The run starts now.
Report IdentifyRun(const std::string& name, const std::vector<std::string>& command);

// The costliest first.
std::vector<StopCount> StopsByTime(const Report& report);
inline double SecondsOf(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_REPORT_H_
