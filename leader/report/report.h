#ifndef MVX_LEADER_REPORT_REPORT_H_
#define MVX_LEADER_REPORT_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/exit_status.h"
#include "proto/report.pb.h"

namespace mvx {

enum class Outcome : uint8_t { kExited, kSignaled, kDiverged, kFollowersLost, kFailed };
enum class FollowerState : uint8_t { kVerified, kDiverged, kLost, kStopped };

struct FollowerReport {
  std::string address;
  std::string transport;
  FollowerState state = FollowerState::kStopped;
  uint64_t events_verified = 0;
};

struct CallCounts {
  uint64_t agent = 0;
  uint64_t monitor = 0;
  uint64_t lockstep = 0;
};

struct AccessCounts {
  uint64_t agent = 0;
  uint64_t monitor = 0;
};

// How a run ended.
struct Report {
  Outcome outcome = Outcome::kFailed;
  int exit_status = kExitFailed;
  // Why, if the outcome is kFailed or kFollowersLost.
  std::string error;
  uint64_t events = 0;
  CallCounts calls;
  uint64_t sync_ops = 0;
  AccessCounts shm_accesses;
  uint64_t partial_entries = 0;
  std::vector<std::string> not_diversified;
  std::vector<FollowerReport> followers;
  // The first one.
  std::optional<wire::Divergence> divergence;
};

std::string ToJson(const Report& report);

// The lines that tell an operator of a divergence on standard error.
std::string Describe(const wire::Divergence& divergence);

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_REPORT_H_
