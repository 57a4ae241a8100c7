#ifndef MVX_LEADER_CONTROL_DESK_H_
#define MVX_LEADER_CONTROL_DESK_H_

#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "leader/link/order.h"
#include "leader/report/ledger.h"
#include "proto/control_relay.pb.h"

namespace mvx {

// Answers an operator's requests from a run's published state, and passes orders on to its link. It
// never waits for the monitor. All methods are safe from any thread.
class ControlDesk {
 public:
  // May be called later and on another thread, and must not block.
  using Respond = std::function<void(relay::Reply)>;

  // `plan` says which run this is, and which followers it is to start with.
  ControlDesk(Report plan, std::shared_ptr<const RunStats> stats)
      : plan_(std::move(plan)), stats_(std::move(stats)) {}

  // Sends all further orders through `slit`. Without one they are refused.
  void Open(OrderSlit slit);

  void Answer(const relay::Request& request, const Respond& respond) const;

 private:
  relay::Reply Describe() const;
  void Pass(Order::Kind kind, const std::string& follower, const Respond& respond) const;

  const Report plan_;
  const std::shared_ptr<const RunStats> stats_;
  mutable std::mutex mutex_;
  OrderSlit slit_;
};

}  // namespace mvx

#endif  // MVX_LEADER_CONTROL_DESK_H_
