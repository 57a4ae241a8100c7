#ifndef MVX_FOLLOWER_DAEMON_LOBBY_H_
#define MVX_FOLLOWER_DAEMON_LOBBY_H_

#include <poll.h>
#include <sys/types.h>

#include <cstddef>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/unique_fd.h"

namespace mvx {

// Where accepted connections wait until their peers have begun the TLS handshake. One that says
// nothing costs a descriptor here, and no process. The lobby peeks at the bytes, and takes none.
class Lobby {
 public:
  // Beyond this many, the oldest is dropped.
  static constexpr size_t kCapacity = 512;
  static constexpr std::chrono::seconds kPatience{10};

  bool empty() const { return guests_.empty(); }
  void Add(UniqueFd connection, Clock::time_point now);

  // Adds what has to be polled. Update takes the same entries afterwards.
  void Watch(std::vector<pollfd>& watched) const;
  void Update(std::span<const pollfd> watched, Clock::time_point now);
  // Shows `take` each connection whose peer has spoken, with the route that it names or else an
  // empty one. The newest comes first, so that a crowd that stalls delays no later leader. The
  // lobby closes those for which `take` returns true.
  void Offer(absl::FunctionRef<bool(int connection, const std::string& route)> take);

 private:
  struct Guest {
    UniqueFd connection;
    Clock::time_point arrived;
    bool has_spoken = false;
    ssize_t seen = 0;
    std::string route = {};
  };

  // Returns false if the peer has left.
  static bool Listen(Guest& guest, bool has_hung_up);

  std::list<Guest> guests_;  // Oldest first.
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_LOBBY_H_
