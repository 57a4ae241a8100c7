#ifndef MVX_PROTO_TRANSPORT_TCP_H_
#define MVX_PROTO_TRANSPORT_TCP_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// Returns a non-blocking listener for each address of `endpoint` that this host has.
absl::StatusOr<std::vector<UniqueFd>> Listen(const Endpoint& endpoint);

Endpoint LocalEndpoint(int socket);
Endpoint PeerEndpoint(int socket);

// Readies an accepted connection for small, urgent messages, and has the kernel end it if it is
// idle and the peer's host has been silent for a minute.
absl::Status PrepareConnection(int socket);

// The same test for a connection that is not idle, where the kernel would retry for a quarter of an
// hour. TCP_USER_TIMEOUT is no substitute: it also gives up on a peer that is merely stopped, once
// its receive buffer has filled.
bool HasStoppedAcknowledging(int socket);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_TCP_H_
