#ifndef MVX_PROTO_TRANSPORT_RDMA_NEGOTIATE_H_
#define MVX_PROTO_TRANSPORT_RDMA_NEGOTIATE_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/transport/channel.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/options.h"

// Chooses a run's transport. Each end passes in an authenticated channel that has not been started,
// and gets back such a channel, over RDMA or as it was. The leader must be the first to send on it.

namespace mvx {

// Fails if the options demand a device that this host lacks.
absl::Status CheckTransportOptions(const TransportOptions& options);

// The leader's side. On a host with no device it sends nothing and returns `channel` itself. An
// error names the follower, the cause and the remedy.
absl::StatusOr<std::unique_ptr<Channel>> OfferTransport(std::unique_ptr<Channel> channel,
                                                        const Endpoint& follower,
                                                        const TransportOptions& options,
                                                        absl::Duration timeout);

// The follower's side. It waits for the leader for as long as the channel lasts.
absl::StatusOr<std::unique_ptr<Channel>> AnswerTransport(std::unique_ptr<Channel> channel,
                                                         const TransportOptions& options);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_RDMA_NEGOTIATE_H_
