#ifndef MVX_FOLLOWER_RUN_H_
#define MVX_FOLLOWER_RUN_H_

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "follower/memory/file_cache.h"
#include "proto/report.pb.h"
#include "proto/transport/channel.h"

namespace mvx {

struct FollowOutcome {
  // Not OK if this follower failed or the leader vanished.
  absl::Status status;
  std::optional<wire::Divergence> divergence;
};

// Follows one run to its end, over a channel that has not been started. It takes over SIGCHLD and
// all children, so a process follows one run only.
FollowOutcome FollowRun(std::unique_ptr<Channel> leader, FileCache& cache);

}  // namespace mvx

#endif  // MVX_FOLLOWER_RUN_H_
