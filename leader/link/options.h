#ifndef MVX_LEADER_LINK_OPTIONS_H_
#define MVX_LEADER_LINK_OPTIONS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "leader/link/order.h"
#include "monitor/settings.h"
#include "proto/transport/channel.h"

namespace mvx {

class Recorder;

inline constexpr size_t kMaxFollowers = 64;

// Connects to a follower, on any thread: to its run with this token, or with none for a new run. A
// failure is UNAVAILABLE if it is worth another attempt.
using Redial = std::function<absl::StatusOr<std::unique_ptr<Channel>>(const std::string& token)>;

// A follower whose channel has not been started.
struct FollowerLink {
  std::string address;
  // Why there is no channel, if the follower could not be reached.
  std::string problem = {};
  std::unique_ptr<Channel> channel = nullptr;
  // A daemon has the first of these. An embedded follower has the second, for the main thread.
  Redial redial = nullptr;
  std::function<absl::StatusOr<std::unique_ptr<Channel>>()> respawn = nullptr;
};

struct LinkOptions {
  // No run begins unchecked.
  size_t followers_to_start() const { return std::max<size_t>(min_followers, 1); }

  OnDivergence on_divergence = OnDivergence::kHalt;
  size_t min_followers = 0;
  // How many followers have to agree. 0 stands for all that are checking.
  size_t quorum = 0;
  absl::Duration follower_timeout = absl::Seconds(10);
  uint64_t max_lag = uint64_t{16} << 20;
  // Whether a busy program's calls may be checked a little later, as under --outputs direct.
  bool calls_may_wait = false;
  // Null without --record. The recorder outlives the link.
  Recorder* recorder = nullptr;
  // Why no follower can join once the run has begun. Empty if one can.
  std::string bars_joining;
  // Finds out how to reach the follower that an operator names. It does not connect.
  std::function<absl::StatusOr<FollowerLink>(const std::string& follower)> locate;
  // Null without --control. Once the followers have been greeted, it gets the way to the link, and
  // at the end null.
  std::function<void(OrderSlit)> on_open_to_orders;
  // The report up to the last restart. All counts go on from there.
  wire::Report past;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_OPTIONS_H_
