#ifndef MVX_LEADER_LINK_CONNECT_H_
#define MVX_LEADER_LINK_CONNECT_H_

#include <vector>

#include "absl/status/statusor.h"
#include "leader/options.h"
#include "leader/report/report.h"
#include "leader/run.h"

namespace mvx {

// Connects to every follower daemon and starts the embedded followers, which come last in the
// result. Fails, naming each follower at fault, unless all are there. Call it on the main thread:
// embedded followers die with the thread that starts them.
absl::StatusOr<std::vector<FollowerLink>> ConnectFollowers(const LeaderOptions& options);

// The same followers, for the report of a run that never began.
std::vector<FollowerReport> PlannedFollowers(const LeaderOptions& options);

}  // namespace mvx

#endif  // MVX_LEADER_LINK_CONNECT_H_
