#ifndef MVX_PROTO_TRANSPORT_GRPC_CHANNEL_H_
#define MVX_PROTO_TRANSPORT_GRPC_CHANNEL_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "proto/pki/credentials.h"
#include "proto/transport/channel.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/key_renewal.h"

// The "grpc" transport: one call of proto/follower.proto on a connection of its own, under mutual
// TLS.

namespace mvx {

// Does OpenSSL's one-time work, which takes some milliseconds, ahead of the first connection.
void WarmUpTls();

// Returns once the follower has admitted this leader. An error names the follower, the cause and
// the remedy. With a `route`, the connection is for a run that the follower has already.
absl::StatusOr<std::unique_ptr<Channel>> ConnectToFollower(const Endpoint& follower,
                                                           const Credentials& credentials,
                                                           absl::Duration timeout,
                                                           const std::string& route = "");

// Authenticates the leader at the other end of an accepted TCP connection, then asks `admit`
// whether to serve it. The leader is told the message of a refusal.
absl::StatusOr<std::unique_ptr<Channel>> AcceptLeader(UniqueFd connection,
                                                      const Credentials& credentials,
                                                      absl::Duration timeout,
                                                      const std::function<absl::Status()>& admit,
                                                      const KeyLimits& key_limits = {});

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_CHANNEL_H_
