#ifndef MVX_FOLLOWER_OPTIONS_H_
#define MVX_FOLLOWER_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/flags/flag_set.h"
#include "monitor/status/options.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/options.h"

namespace mvx {

// One binary plays three parts. Only mvx itself starts the last two.
enum class FollowerRole : uint8_t {
  kDaemon,
  kRun,       // Follows one run for a daemon.
  kEmbedded,  // Follows one run for the leader that is its parent.
};

struct FollowerOptions {
  FollowerRole role = FollowerRole::kDaemon;
  Endpoint listen;
  TransportOptions transport;
  StatusOptions status;
  // Empty unless given.
  std::string credentials;
  // Empty if it was not given and there is no home folder.
  std::string cache;
  uint64_t cache_size = uint64_t{4} << 30;
  size_t max_runs = 64;
  bool verbose = false;
};

// Parses the words after argv[0].
absl::StatusOr<CommandLine> ParseFollowerOptions(const std::vector<std::string>& arguments,
                                                 FollowerOptions& options);

// The words after argv[0] with which a daemon that has these options starts a run process.
std::vector<std::string> RunProcessArguments(const FollowerOptions& options);

}  // namespace mvx

#endif  // MVX_FOLLOWER_OPTIONS_H_
