#ifndef MVX_LEADER_LINK_CONNECT_H_
#define MVX_LEADER_LINK_CONNECT_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/link/options.h"
#include "leader/report/report.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/options.h"

namespace mvx {

// Which followers a run has, and how to reach them.
struct ConnectOptions {
  std::vector<Endpoint> followers;
  // The numbers of the embedded followers, counted from 0.
  std::vector<size_t> embedded;
  // How long the start waits for more daemons than it needs.
  std::chrono::milliseconds patience_with_the_rest = std::chrono::seconds(10);
  TransportOptions transport;
  // Empty unless --credentials is given.
  std::string credentials;
  // Added to the command line of each embedded follower.
  std::vector<std::string> embedded_flags;
};

// Connects to every follower daemon and starts the embedded followers, which come last in the
// result. Fails, naming each follower at fault, unless enough are there. Call it on the main
// thread: embedded followers die with the thread that starts them.
absl::StatusOr<std::vector<FollowerLink>> ConnectFollowers(const ConnectOptions& options,
                                                           const LinkOptions& link_options);

// The way to one follower, which is HOST[:PORT] or an embedded one's name. It does not connect.
absl::StatusOr<FollowerLink> LocateFollower(const ConnectOptions& options,
                                            const LinkOptions& link_options,
                                            const std::string& follower);

// The options for the followers that a run had in the end, with those that an operator has added.
ConnectOptions ForRestart(ConnectOptions options, const Report& past);

// Lists the same followers in the report of a run that never began.
void AddPlannedFollowers(const ConnectOptions& options, Report& report);

}  // namespace mvx

#endif  // MVX_LEADER_LINK_CONNECT_H_
