#ifndef MVX_OPS_CONTROL_GATE_H_
#define MVX_OPS_CONTROL_GATE_H_

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <utility>

#include "base/unique_fd.h"

namespace mvx {

// Accepts the control socket's connections, and lets the gRPC library have only an operator's. It
// bounds their number by dropping the oldest, so that peers who stall cannot lock anyone out.
class ControlGate {
 public:
  static constexpr size_t kMaxConnections = 32;

  struct Handlers {
    // Takes a non-blocking connection.
    std::function<void(UniqueFd)> admit;
    // A process of the run has been turned away.
    std::function<void()> on_intruder;
  };

  ControlGate(UniqueFd listener, pid_t leader) : listener_(std::move(listener)), leader_(leader) {}

  [[noreturn]] void Run(const Handlers& handlers);

  // Counts the orders that are under way on a connection, which the library calls `peer`. One that
  // has any is the last to be dropped. Safe from any thread.
  void CountOrders(const std::string& peer, int change);

 private:
  struct Connection {
    // A duplicate of the library's descriptor, which that closes without a word.
    UniqueFd socket;
    std::string peer;
    int orders = 0;
  };

  bool Track(const UniqueFd& connection);

  const UniqueFd listener_;
  const pid_t leader_;
  std::mutex mutex_;
  std::list<Connection> connections_;  // Oldest first.
};

}  // namespace mvx

#endif  // MVX_OPS_CONTROL_GATE_H_
