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

// The health of a run in one line.
std::string StatusLine(const Report& run);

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
  // Reads the run's state, and forgets the lag of followers that it no longer has.
  Report Observe();

  const std::string name_;
  const std::optional<absl::Time> credentials_expiry_;
  const absl::Time started_;
  const std::shared_ptr<const RunStats> stats_;
  // In milliseconds, and by address, since followers come and go.
  std::map<std::string, History> lags_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_STATUS_H_
