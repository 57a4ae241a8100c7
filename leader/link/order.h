#ifndef MVX_LEADER_LINK_ORDER_H_
#define MVX_LEADER_LINK_ORDER_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "proto/report.pb.h"

namespace mvx {

// An operator's wish to change a run's followers.
struct Order {
  enum class Kind : uint8_t { kAdd, kRemove };

  Kind kind = Kind::kAdd;
  // As typed: HOST[:PORT], or the name of an embedded follower.
  std::string follower;
  // Both run on the monitor's thread, and must not block. The first shows a join about twice a
  // second. The second comes once and last, unless the run ends first. Its error gives the cause
  // and the remedy.
  std::function<void(const wire::FollowerReport&)> on_progress;
  std::function<void(const absl::Status&)> on_done;
};

// Passes an order to the link. Safe from any thread, also once the run has ended.
using OrderSlit = std::function<void(Order)>;

}  // namespace mvx

#endif  // MVX_LEADER_LINK_ORDER_H_
