#include "ops/control/gate.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "ops/control/peer.h"

namespace mvx {

void ControlGate::Run(const Handlers& handlers) {
  // When no connection was last waiting. All that are accepted have been made since.
  uint64_t last_empty = 0;
  for (;;) {
    const uint64_t now = TicksSinceBoot();
    UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection.valid()) {
      const PeerStanding standing = JudgePeer(connection.get(), leader_, last_empty);
      if (standing == PeerStanding::kOfTheRun) handlers.on_intruder();
      if (standing == PeerStanding::kOutsider && Track(connection))
        handlers.admit(std::move(connection));
    } else if (errno == EAGAIN) {
      last_empty = now;
      pollfd arrival = {.fd = listener_.get(), .events = POLLIN, .revents = 0};
      poll(&arrival, 1, -1);
    } else {
      absl::SleepFor(absl::Milliseconds(100));  // Descriptors or memory may come free.
    }
  }
}

bool ControlGate::Track(const UniqueFd& connection) {
  const std::lock_guard lock(mutex_);
  // The library shuts a connection down before it closes it, so the duplicate shows that too.
  connections_.remove_if([](const Connection& each) {
    pollfd end = {.fd = each.socket.get(), .events = 0, .revents = 0};
    return poll(&end, 1, 0) == 1;
  });
  if (connections_.size() == kMaxConnections) {
    auto oldest = std::ranges::find(connections_, 0, &Connection::orders);
    if (oldest == connections_.end()) oldest = connections_.begin();
    shutdown(oldest->socket.get(), SHUT_RDWR);
    connections_.erase(oldest);
  }
  UniqueFd duplicate(fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
  if (!duplicate.valid()) return false;
  connections_.push_back({std::move(duplicate), absl::StrCat("fd:", connection.get())});
  return true;
}

void ControlGate::CountOrders(const std::string& peer, int change) {
  const std::lock_guard lock(mutex_);
  const auto connection = std::ranges::find(connections_, peer, &Connection::peer);
  if (connection != connections_.end()) connection->orders += change;
}

}  // namespace mvx
