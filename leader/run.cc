#include "leader/run_options.h"

#include <utility>

#include "base/log.h"
#include "leader/leader.h"

namespace mvx {

Report RunLeader(const RunOptions& options, std::vector<FollowerLink> followers) {
  absl::StatusOr<std::unique_ptr<Bell>> bell = Bell::Create();
  if (bell.ok()) return Leader(*std::move(bell), options, std::move(followers)).Run();
  Report report = FailureReport(std::string(bell.status().message()));
  LogError(report.error());
  return report;
}

}  // namespace mvx
