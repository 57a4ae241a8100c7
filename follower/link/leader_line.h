#ifndef MVX_FOLLOWER_LINK_LEADER_LINE_H_
#define MVX_FOLLOWER_LINK_LEADER_LINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "monitor/bell.h"
#include "proto/transport/channel.h"
#include "proto/wire.pb.h"

namespace mvx {

// What a daemon does for a run that it serves. Other runs have none.
struct RunHost {
  // Both are safe from any thread, also once the run has ended.
  struct Listener {
    // A leader has connected, and claims to be the run's. The channel has not been started.
    std::function<void(std::unique_ptr<Channel>)> on_connection;
    // The daemon is shutting down.
    std::function<void()> on_drain;
  };

  // What the run's own leader has to show then.
  std::string token;
  std::function<void(Listener)> listen;
  // Learns the run's name, when the leader greets. That is empty if it gives none.
  std::function<void(const std::string&)> on_greeting = nullptr;
  // Learns that the line has been cut, or is whole again.
  std::function<void(bool is_cut)> on_cut = nullptr;
  // Learns of a divergence at once, as telling the leader may take long.
  std::function<void(const wire::Divergence&)> on_divergence = nullptr;
};

// A follower's end of the way to its leader, who may come back after a cut.
class LeaderLine {
 public:
  // The leader is back, and waits to be told what has arrived.
  struct Resumed {};
  struct Draining {};
  // A status says that the line has ended, in good order if it is OK.
  using Incoming = std::variant<std::string, absl::Status, Resumed, Draining>;

  LeaderLine(Bell& bell, std::unique_ptr<Channel> channel, RunHost host);

  // From now on the line waits this long after a cut. Returns the token, which is empty if nobody
  // could come back.
  const std::string& AllowResuming(Clock::duration patience);
  bool may_resume() const { return patience_.has_value(); }

  // Nothing can be sent while the line is cut, and Receive has to be called every so often.
  bool is_cut() const { return cut_.has_value(); }
  void Send(Channel::Message message);
  std::vector<Incoming> Receive();
  void Close(absl::Duration patience);

 private:
  struct Item {
    uint64_t connection = 0;
    std::variant<std::string, absl::Status, std::unique_ptr<Channel>, Draining> content;
  };
  struct Connection {
    uint64_t id = 0;
    std::unique_ptr<Channel> channel;
  };
  struct Cut {
    absl::Status reason;
    Clock::time_point deadline;
  };

  Connection Start(std::unique_ptr<Channel> channel);
  bool ShowsToken(const Item& item) const;

  const std::string token_;
  const std::function<void(bool)> on_cut_;
  Mailbox<Item> inbox_;
  uint64_t last_id_ = 0;
  Connection current_;
  // It replaces the current one once it has shown the token.
  Connection candidate_;
  std::optional<Clock::duration> patience_;
  std::optional<Cut> cut_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_LINK_LEADER_LINE_H_
