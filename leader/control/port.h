#ifndef MVX_LEADER_CONTROL_PORT_H_
#define MVX_LEADER_CONTROL_PORT_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "leader/control/desk.h"

namespace mvx {

// Serves the control API on a Unix socket, for as long as it exists.
//
// The gRPC library has threads of its own and is slow to load, so it runs in a companion process,
// `mvxctl serve-control`. That accepts the connections and relays each request to the desk. A
// thread here starts the companion, and starts it again if it dies. It never reaps one: the
// monitor's waitpid does.
class ControlPort {
 public:
  // Returns once the companion serves.
  static absl::StatusOr<std::unique_ptr<ControlPort>> Start(
      const std::string& path, std::shared_ptr<const ControlDesk> desk);

  ControlPort(const ControlPort&) = delete;
  ControlPort& operator=(const ControlPort&) = delete;
  // Removes the socket and ends the companion.
  ~ControlPort();

 private:
  class Keeper;

  explicit ControlPort(std::shared_ptr<Keeper> keeper) : keeper_(std::move(keeper)) {}

  const std::shared_ptr<Keeper> keeper_;
};

}  // namespace mvx

#endif  // MVX_LEADER_CONTROL_PORT_H_
