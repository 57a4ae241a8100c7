#ifndef MVX_OPS_DOCTOR_FOLLOWER_H_
#define MVX_OPS_DOCTOR_FOLLOWER_H_

#include "absl/time/time.h"
#include "ops/doctor/finding.h"
#include "proto/pki/credentials.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/options.h"

namespace mvx {

// Begins a run as a leader would, up to the follower's welcome, and ends it there. That proves the
// route, both certificates, the transport, the protocol version and the follower's sandbox.
Finding CheckFollower(const Endpoint& follower, const Credentials& credentials,
                      const TransportOptions& transport, absl::Duration timeout);

}  // namespace mvx

#endif  // MVX_OPS_DOCTOR_FOLLOWER_H_
