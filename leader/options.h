#ifndef MVX_LEADER_OPTIONS_H_
#define MVX_LEADER_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/flags/flag_set.h"
#include "leader/link/connect.h"
#include "leader/run_options.h"
#include "leader/service/readiness.h"
#include "monitor/status/options.h"

namespace mvx {

struct LeaderOptions {
  // Parsing sets all of `run` except the program and its descriptors.
  RunOptions run;
  ConnectOptions connect;
  StatusOptions status;
  // These paths are empty unless given.
  std::string control;
  std::string report;
  std::string record;
  std::string evidence;
  uint64_t record_limit = uint64_t{4} << 30;
  size_t max_restarts = 3;
  ReadyWhen ready = ReadyWhen::kAuto;
  // The run's name was given, and is not just the program's.
  bool is_named = false;
  bool verbose = false;
};

// Parses the words after argv[0]. The operands are the program and its arguments. After a mistake
// `options` still holds each flag that was right, so that the report can be written.
absl::StatusOr<CommandLine> ParseLeaderOptions(const std::vector<std::string>& arguments,
                                               LeaderOptions& options);

}  // namespace mvx

#endif  // MVX_LEADER_OPTIONS_H_
