#ifndef MVX_LEADER_LINK_OPTIONS_H_
#define MVX_LEADER_LINK_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "monitor/settings.h"
#include "proto/transport/channel.h"

namespace mvx {

class Recorder;

struct LinkOptions {
  OnDivergence on_divergence = OnDivergence::kHalt;
  size_t min_followers = 0;
  absl::Duration follower_timeout = absl::Seconds(10);
  uint64_t max_lag = uint64_t{16} << 20;
  // Whether a busy program's calls may be checked a little later, as under --outputs direct.
  bool calls_may_wait = false;
  // Null without --record. The recorder outlives the link.
  Recorder* recorder = nullptr;
};

// A connected follower whose channel has not been started.
struct FollowerLink {
  std::string address;
  std::unique_ptr<Channel> channel;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_OPTIONS_H_
