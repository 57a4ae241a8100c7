#ifndef MVX_LEADER_GENERATIONS_H_
#define MVX_LEADER_GENERATIONS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "leader/options.h"
#include "leader/report/report.h"

namespace mvx {

// Logs why the program cannot start, and returns the report for that.
Report FailToStart(const LeaderOptions& options, const absl::Status& cause,
                   int exit_status = kExitFailed);

// Connects to the followers and runs the program, and under --on-divergence restart does both again
// after each divergence. `on_restart` gets the report up to then.
Report RunGenerations(LeaderOptions& options, absl::FunctionRef<void(const Report&)> on_restart);

}  // namespace mvx

#endif  // MVX_LEADER_GENERATIONS_H_
