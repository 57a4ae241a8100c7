#include "follower/run.h"

#include <utility>

#include "follower/follower.h"

namespace mvx {

FollowOutcome FollowRun(std::unique_ptr<Channel> leader, FileCache& cache) {
  absl::StatusOr<std::unique_ptr<Bell>> bell = Bell::Create();
  if (!bell.ok()) return {bell.status(), std::nullopt};
  return Follower(*std::move(bell), std::move(leader), cache).Run();
}

}  // namespace mvx
