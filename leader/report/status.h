#ifndef MVX_LEADER_REPORT_STATUS_H_
#define MVX_LEADER_REPORT_STATUS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "leader/report/ledger.h"
#include "monitor/status/server.h"

namespace mvx {

// The leader's metrics, health and status page.
class LeaderStatus : public StatusSource {
 public:
  // A run with embedded followers only has no credentials that could expire.
  LeaderStatus(std::string name, std::shared_ptr<const RunStats> stats,
               std::optional<absl::Time> credentials_expiry);

  Exposition Metrics() override;
  Health CheckHealth() override;
  Page Draw() override;
  void Sample() override;

 private:
  // What the report does not keep of a follower.
  struct Past {
    // In milliseconds.
    History lag;
    // By kind. One that is added again can diverge again, and the report has only the last time.
    std::map<std::string, uint64_t> divergences;
    int64_t diverged_at_unix_ns = 0;
  };

  // Reads the run's state, and leaves `pasts_` with an entry for just its followers.
  Report Observe();

  const std::string name_;
  const std::optional<absl::Time> credentials_expiry_;
  const absl::Time started_;
  const std::shared_ptr<const RunStats> stats_;
  // By address, since followers come and go.
  std::map<std::string, Past> pasts_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_STATUS_H_
