#ifndef MVX_OPS_CONTROL_RELAY_H_
#define MVX_OPS_CONTROL_RELAY_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "proto/control_relay.pb.h"
#include "proto/transport/channel.h"

namespace mvx {

// The companion's way to its leader. All methods are safe from any thread.
class LeaderRelay {
 public:
  using Kind = relay::Request::Kind;
  // Gets a join's progress, or null after each second without any. Returns whether to wait on.
  using Watcher = std::function<bool(const wire::FollowerReport* progress)>;

  // `on_closed` runs when the leader has gone.
  LeaderRelay(std::unique_ptr<Channel> channel, std::function<void()> on_closed);

  // Sends a message that gets no reply.
  void Tell(Kind kind, const std::string& text = "");

  // For requests that the leader answers at once, unless it is stopped.
  absl::StatusOr<relay::Reply> Ask(Kind kind);

  // Waits for an order to be carried out, for as long as the leader shows signs of life.
  absl::Status Order(Kind kind, const std::string& follower, const Watcher& watch);

 private:
  class Exchange;

  void Send(uint64_t id, Kind kind, const std::string& text);
  void Receive(const std::string& message);

  std::mutex mutex_;
  std::condition_variable replied_;
  uint64_t last_id_ = 0;
  // The latest reply to each open request. Newer progress, or the end, replaces older progress.
  std::map<uint64_t, std::optional<relay::Reply>> replies_;
  const std::unique_ptr<Channel> channel_;  // Last, so that its callbacks end first.
};

}  // namespace mvx

#endif  // MVX_OPS_CONTROL_RELAY_H_
