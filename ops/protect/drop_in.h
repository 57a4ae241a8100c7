#ifndef MVX_OPS_PROTECT_DROP_IN_H_
#define MVX_OPS_PROTECT_DROP_IN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/protect/unit.h"

namespace mvx {

// A flag of mvx-leader. A switch has no value.
struct LeaderFlag {
  std::string name;
  std::string value = {};
};

// How the operator wants a unit to be run.
struct Protection {
  std::string leader = "/usr/bin/mvx-leader";
  std::string mvxctl = "/usr/bin/mvxctl";
  std::string followers;
  std::string credentials = "/etc/mvx";
  // Each replaces the flag of the same name that the drop-in would have.
  std::vector<LeaderFlag> flags;
};

// Fails on a word that is neither a flag nor a flag's value.
absl::StatusOr<std::vector<LeaderFlag>> PairLeaderFlags(const std::vector<std::string>& words);

std::string DropInPath(const Unit& unit);

// The text of a drop-in that runs the unit's command under mvx-leader, or why there can be none.
absl::StatusOr<std::string> ComposeDropIn(const Unit& unit, const Protection& protection);

}  // namespace mvx

#endif  // MVX_OPS_PROTECT_DROP_IN_H_
