// How a channel's messages become gRPC's. Those are called parts here, as mvx puts at most 1 MiB of
// a message in each. A part follows gRPC's five-byte prefix, and has one of two framings.

#ifndef MVX_PROTO_TRANSPORT_GRPC_PARTS_H_
#define MVX_PROTO_TRANSPORT_GRPC_PARTS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "proto/transport/channel.h"

namespace mvx {

// Each end adopts the framing of the first part that it receives. A protobuf part begins with a
// byte of 0x40 or more, and no plain part that can come first does. The follower has to speak
// first, which it can because `admitted` ends in the byte kWelcome, and so is valid in both.
enum class Framing : uint8_t {
  // A LeaderPart or FollowerPart of proto/follower.proto. Its one field is a tag and a length in
  // front of bytes that are serialized already, so they need no further copy and no parser.
  kProtobuf,
  // The piece of the message, and then its PartKind. Older releases know only this.
  kPlain,
};

enum class PartKind : uint8_t {
  kWelcome = 1,  // The follower's first part, if it admits the leader.
  kMore = 2,     // A piece of a message that the next part continues.
  kLast = 3,     // A whole message, or its last piece.
  kGoodbye = 4,  // The sender has closed the channel.
  // Answers a goodbye. A reset connection may lose what was on its way, so only this makes it safe
  // to leave.
  kFarewell = 5,
  // Like kLast, for a message that is not of wire.proto. It arrives as kLast.
  kNegotiation = 6,
};

class PartWriter {
 public:
  // All but a welcome waits in the queue until the framing is known.
  void set_framing(Framing framing) { framing_ = framing; }
  std::optional<Framing> framing() const { return framing_; }

  // Only kLast and kNegotiation come with a message.
  void Add(PartKind kind, Channel::Message message = nullptr);
  // Writes the next bytes of the stream, and returns how many.
  size_t Take(std::span<char> room);
  // Ends the stream at once, without what is queued.
  void End();

  // Whether the stream is over. Under kProtobuf, its end stands for a goodbye or a farewell.
  bool ended() const { return ended_; }
  bool empty() const { return queue_.empty(); }
  // The bytes of messages that are not yet taken.
  size_t backlog() const { return backlog_; }

 private:
  struct Outgoing {
    PartKind kind;
    Channel::Message message;
  };

  std::optional<Framing> framing_;
  std::deque<Outgoing> queue_;
  bool ended_ = false;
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
  // Takes the end of the stream, which counts as a goodbye.
  absl::Status End();

  std::deque<Incoming>& complete() { return complete_; }
  // Known once the first part has begun.
  std::optional<Framing> framing() const { return framing_; }

 private:
  absl::Status ReadHead();
  absl::Status ReadField(std::string_view field, size_t part_size);
  absl::Status BeginPiece(size_t size, size_t limit);
  absl::Status EndPart();

  std::optional<Framing> framing_;
  // What has come of the present part, up to its piece.
  std::string head_;
  bool in_piece_ = false;
  size_t missing_ = 0;
  // The kind of the present part, or else of the one before.
  PartKind kind_ = PartKind::kLast;
  std::string message_;
  std::deque<Incoming> complete_;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_PARTS_H_
