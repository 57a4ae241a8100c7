#ifndef MVX_PROTO_TRANSPORT_CHANNEL_H_
#define MVX_PROTO_TRANSPORT_CHANNEL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace mvx {

// The largest message that a channel carries. It has room for the largest result of one call.
inline constexpr size_t kMaxMessageSize = (size_t{1} << 30) + (size_t{64} << 20);

inline absl::Status ConnectionLost() { return absl::UnavailableError("the connection was lost"); }

// An ordered, reliable, two-way stream of messages between a leader and one follower. Each
// transport is one implementation.
class Channel {
 public:
  // A message is shared, so that a batch is built once for all followers.
  using Message = std::shared_ptr<const std::string>;

  // Called on a thread of the channel, one call at a time. Neither may block for long.
  struct Receiver {
    std::function<void(std::string message)> on_message;
    // Called once, last. The status is OK if the peer closed the channel in good order.
    std::function<void(absl::Status reason)> on_closed;
  };

  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Drops the connection without waiting for the peer. No callback runs once it has returned.
  virtual ~Channel() = default;

  // Begins to deliver messages. Call it once, before Send.
  virtual void Start(Receiver receiver) = 0;

  // Spares each message a change of thread, if the transport can. After Start, it makes the calling
  // thread the channel's: that gets `signal` when there is work, and must then call Poll. It should
  // do so every few seconds anyway, and no other thread may call Close.
  virtual void Attend(int /*signal*/) {}
  virtual void Poll() {}

  // Queues a message and never blocks. Safe from any thread, and from a callback. After a failure,
  // which on_closed reports, it drops the message.
  virtual void Send(Message message) = 0;

  // Like Send, for the messages by which the two ends agree on another transport. A transport that
  // declares the type of its messages has to tell these from the ones of wire.proto.
  virtual void SendNegotiation(Message message) { Send(std::move(message)); }

  // The bytes that Send has queued and the network has not yet taken.
  virtual size_t Backlog() const = 0;

  // Ends the stream in good order, waiting at most `patience` for the backlog to leave.
  virtual void Close(absl::Duration patience) = 0;

  // The transport's name in reports and metrics.
  virtual std::string_view transport() const = 0;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_CHANNEL_H_
