#ifndef MVX_PROTO_TRANSPORT_SOCKET_CHANNEL_H_
#define MVX_PROTO_TRANSPORT_SOCKET_CHANNEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "proto/transport/channel.h"

namespace mvx {

// The "local" transport, over one end of a SOCK_STREAM socket pair. It neither authenticates nor
// encrypts, so it is for embedded followers only.
absl::StatusOr<std::unique_ptr<Channel>> MakeSocketChannel(UniqueFd socket);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_SOCKET_CHANNEL_H_
