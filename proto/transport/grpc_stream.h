#ifndef MVX_PROTO_TRANSPORT_GRPC_STREAM_H_
#define MVX_PROTO_TRANSPORT_GRPC_STREAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "proto/transport/channel.h"
#include "proto/transport/grpc_call.h"

namespace mvx {

// The channel over a call that the follower has welcomed.
absl::StatusOr<std::unique_ptr<Channel>> MakeGrpcChannel(std::unique_ptr<GrpcCall> call);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_STREAM_H_
