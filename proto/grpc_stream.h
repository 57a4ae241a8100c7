#ifndef MVX_PROTO_GRPC_STREAM_H_
#define MVX_PROTO_GRPC_STREAM_H_

#include <grpcpp/completion_queue.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/time/time.h"
#include "proto/channel.h"

// The half of the gRPC transport that moves messages. grpc_channel.cc sets up the calls.

namespace mvx {

// The queue on which every call's operations complete. One thread serves it for the whole process:
// gRPC has only one thread poll at a time, so a thread for each channel would add a hand-over.
grpc::CompletionQueue& Completions();

// Returns the tag for one operation on that queue. Its thread calls `done` with the result.
void* OnCompletion(std::function<void(bool ok)> done);

// Runs `task` on that thread.
void Post(std::function<void()> task, absl::Duration delay = absl::ZeroDuration());

// Either end of an established call.
class GrpcCall {
 public:
  virtual ~GrpcCall() = default;

  // At most one read and one write may be in flight.
  virtual void Read(grpc::ByteBuffer* part, void* tag) = 0;
  virtual void Write(const grpc::ByteBuffer& part, void* tag) = 0;
  virtual void Cancel() = 0;
};

// Every gRPC message ends with one of these. At the end, it costs the receiver no copy to remove.
enum class PartKind : uint8_t {
  kWelcome = 1,  // The follower's first part, if it admits the leader.
  kMore = 2,     // A piece of a message that the next part continues.
  kLast = 3,     // A whole message, or its last piece.
  kGoodbye = 4,  // The sender has closed the channel.
  // Answers a goodbye. gRPC discards what it has not yet delivered when a connection ends, so only
  // this makes it safe to leave.
  kFarewell = 5,
};

// A part that holds nothing but its kind.
grpc::ByteBuffer ControlPart(PartKind kind);
bool IsControlPart(const grpc::ByteBuffer& part, PartKind kind);

// What gRPC may carry in one message.
inline constexpr int kMaxPartSize = (1 << 20) + 1;

std::unique_ptr<Channel> MakeGrpcChannel(std::unique_ptr<GrpcCall> call);

}  // namespace mvx

#endif  // MVX_PROTO_GRPC_STREAM_H_
