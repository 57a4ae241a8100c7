#ifndef MVX_FOLLOWER_RUN_STREAM_H_
#define MVX_FOLLOWER_RUN_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/fiber/fiber.h"
#include "follower/link/stream.h"
#include "follower/task/task.h"
#include "monitor/monitor.h"

namespace mvx {

// Follows the events that belong to no thread. Each waits only for events that the leader published
// before it.
class RunStream {
 public:
  RunStream(Monitor& monitor, FollowerTask::Owner& owner) : monitor_(monitor), owner_(owner) {}

  // `begin_replica` is null except under --partial.
  void Start(Stream& stream, std::function<absl::Status(ThreadId)> begin_replica);
  void Stop() { fiber_ = nullptr; }
  // Whether it is between two events.
  bool resting() const { return resting_; }

  void OnTurnGroup(const std::shared_ptr<TurnGroup>& group);

 private:
  absl::Status Follow(const wire::Event& event);
  absl::Status Kill(const wire::Killed& killed);
  void SkipTurn(const wire::SkippedTurn& skipped);

  Monitor& monitor_;
  FollowerTask::Owner& owner_;
  std::function<absl::Status(ThreadId)> begin_replica_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<TurnGroup>> turns_;
  bool resting_ = false;
  std::unique_ptr<Fiber> fiber_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_RUN_STREAM_H_
