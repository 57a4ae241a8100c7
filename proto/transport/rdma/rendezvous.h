#ifndef MVX_PROTO_TRANSPORT_RDMA_RENDEZVOUS_H_
#define MVX_PROTO_TRANSPORT_RDMA_RENDEZVOUS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/cipher.h"
#include "proto/transport/rdma/connection.h"
#include "proto/transport/rdma/verbs.h"

// Sets up a connection through the RDMA connection manager. In both halves `device` is a device's
// name or one of its IP addresses, or empty to let the routing table choose.

namespace mvx::rdma {

// Waits for one connection, on a port of its own.
class Listener {
 public:
  static absl::StatusOr<Listener> Create(const std::string& device);

  // The host is empty if any address will do.
  const Endpoint& endpoint() const { return endpoint_; }

  // Rejects callers until one shows `secret`. Returns a cancelled status once the descriptor
  // `cancel` is readable. Nothing may be written until the caller says that it is connected.
  absl::StatusOr<std::unique_ptr<Connection>> Accept(const Key& secret, int cancel) &&;

 private:
  Listener() = default;

  std::shared_ptr<rdma_event_channel> events_;
  CmId id_;
  Endpoint endpoint_;
};

absl::StatusOr<std::unique_ptr<Connection>> Dial(const Endpoint& listener,
                                                 const std::string& device, const Key& secret,
                                                 absl::Time deadline);

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_RENDEZVOUS_H_
