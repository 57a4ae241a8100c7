#ifndef MVX_LEADER_LINK_OPTIONS_H_
#define MVX_LEADER_LINK_OPTIONS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "monitor/settings.h"
#include "proto/transport/channel.h"

namespace mvx {

class Recorder;

struct LinkOptions {
  // No run begins unchecked.
  size_t followers_to_start() const { return std::max<size_t>(min_followers, 1); }

  OnDivergence on_divergence = OnDivergence::kHalt;
  size_t min_followers = 0;
  absl::Duration follower_timeout = absl::Seconds(10);
  uint64_t max_lag = uint64_t{16} << 20;
  // Whether a busy program's calls may be checked a little later, as under --outputs direct.
  bool calls_may_wait = false;
  // Null without --record. The recorder outlives the link.
  Recorder* recorder = nullptr;
};

// Connects again to the run with this token, on any thread. A failure is UNAVAILABLE if it is worth
// another attempt.
using Redial = std::function<absl::StatusOr<std::unique_ptr<Channel>>(const std::string& token)>;

// A follower whose channel has not been started.
struct FollowerLink {
  std::string address;
  // Null if the follower could not be reached.
  std::unique_ptr<Channel> channel;
  // Null unless it is a daemon's.
  Redial redial = nullptr;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_OPTIONS_H_
