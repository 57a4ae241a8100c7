#ifndef MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_
#define MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_

#include "absl/status/status.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// Both take the status with which resolving a follower's name, or the call to it, failed.

// Whether nothing answered at that address.
bool IsUnreachable(const absl::Status& failure);

// Puts the failure in an operator's words: the follower, the cause and the remedy.
absl::Status ExplainConnectError(const Endpoint& follower, const absl::Status& failure);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_
