#ifndef MVX_PROTO_TRANSPORT_RDMA_RDMA_CHANNEL_H_
#define MVX_PROTO_TRANSPORT_RDMA_RDMA_CHANNEL_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "proto/transport/channel.h"
#include "proto/transport/rdma/cipher.h"
#include "proto/transport/rdma/connection.h"
#include "proto/transport/rdma/frame.h"

namespace mvx::rdma {

struct ChannelKeys {
  // Pieces are sent under the key of the connection's pool.
  Key own_header;
  FrameKeys peer;
};

// The "rdma" transport, over an established connection; in the clear if there are no keys.
//
// `control` has not been started, and carries nothing more. The channel ends when it does: an idle
// queue pair would never notice that the peer's host has gone.
absl::StatusOr<std::unique_ptr<Channel>> MakeRdmaChannel(std::unique_ptr<Connection> connection,
                                                         const std::optional<ChannelKeys>& keys,
                                                         std::unique_ptr<Channel> control);

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_RDMA_CHANNEL_H_
