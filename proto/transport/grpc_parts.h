// How a channel's messages become gRPC's. Those are called parts here, as each holds at most 1 MiB
// of a message. A part is gRPC's five-byte prefix, the piece of the message, and its kind.

#ifndef MVX_PROTO_TRANSPORT_GRPC_PARTS_H_
#define MVX_PROTO_TRANSPORT_GRPC_PARTS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "proto/transport/channel.h"

namespace mvx {

enum class PartKind : uint8_t {
  kWelcome = 1,  // The follower's first part, if it admits the leader.
  kMore = 2,     // A piece of a message that the next part continues.
  kLast = 3,     // A whole message, or its last piece.
  kGoodbye = 4,  // The sender has closed the channel.
  // Answers a goodbye. A reset connection may lose what was on its way, so only this makes it safe
  // to leave.
  kFarewell = 5,
};

class PartWriter {
 public:
  // Only kLast comes with a message.
  void Add(PartKind kind, Channel::Message message = nullptr);
  // Writes the next bytes of the stream, and returns how many.
  size_t Take(std::span<char> room);

  bool empty() const { return queue_.empty(); }
  // The bytes of messages that are not yet taken.
  size_t backlog() const { return backlog_; }

 private:
  struct Outgoing {
    PartKind kind;
    Channel::Message message;
  };

  std::deque<Outgoing> queue_;
  size_t backlog_ = 0;
  // Where the present part begins in the first message, and how much of that part is taken.
  size_t offset_ = 0;
  size_t taken_ = 0;
};

class PartReader {
 public:
  // A whole message, or a part that has only its kind.
  struct Incoming {
    PartKind kind;
    std::string message;
  };

  // Takes the next bytes of the stream.
  absl::Status Add(std::string_view bytes);
  std::deque<Incoming>& complete() { return complete_; }

 private:
  absl::Status BeginPart();
  absl::Status EndPart();

  std::string prefix_;
  size_t missing_ = 0;
  std::string message_;
  std::deque<Incoming> complete_;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_PARTS_H_
