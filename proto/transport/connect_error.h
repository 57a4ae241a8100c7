#ifndef MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_
#define MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// The causes of a failed connection that a status code does not tell apart.
enum class ConnectError : uint8_t {
  kRefused,
  kNoRoute,
  kNoNetwork,
  kOtherName,  // The follower's certificate is for another name.
  kUntrusted,  // This end does not trust the follower's certificate.
  kHungUp,     // The peer left during the TLS handshake.
  // The follower does not trust this end. Under TLS 1.3 a leader learns that only after its own
  // handshake, from an alert or from the end of the connection.
  kNotAccepted,
  kTlsFailed,
  // The rest come from HTTP/2 or gRPC, often by way of a proxy, and the message has the cause.
  kNotServed,    // The call was understood, and nothing could serve it.
  kForbidden,    // HTTP does not let this leader through.
  kNotGrpc,      // The answer is not that of a follower's service.
  kInterrupted,  // The call was reset, or its connection shut down.
};

// A status that carries `error` as a payload, for ConnectErrorOf to find.
absl::Status ConnectFailure(ConnectError error, const std::string& message,
                            absl::StatusCode code = absl::StatusCode::kUnavailable);
// The status for a socket's errno, which carries the matching ConnectError if there is one.
absl::Status SocketFailure(int error);
std::optional<ConnectError> ConnectErrorOf(const absl::Status& failure);

// Whether `failure` means that nothing answered at the follower's address.
bool IsUnreachable(const absl::Status& failure);

// Whether it may come from the network, so that another attempt could reach the same process.
bool MayPass(const absl::Status& failure);

// Puts the failure in an operator's words: the follower, the cause and the remedy.
absl::Status ExplainConnectError(const Endpoint& follower, const absl::Status& failure);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_CONNECT_ERROR_H_
