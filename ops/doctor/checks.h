#ifndef MVX_OPS_DOCTOR_CHECKS_H_
#define MVX_OPS_DOCTOR_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "proto/pki/credentials.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/options.h"

namespace mvx {

// The result of one check.
struct Finding {
  enum class Grade : uint8_t {
    kOk,
    kNote,     // Something optional is absent.
    kWarning,  // Runs work, but worse than they could, or not for long.
    kFailure,
  };

  Grade grade = Grade::kOk;
  std::string subject;
  // Unless all is well, it goes on to give the remedy.
  std::string text;
};

// Tries what a monitor needs of the kernel and the processor, in children that it reaps.
std::vector<Finding> CheckKernel();

// Checks the devices, their ports, rdma-core and the locked-memory limit, for a process that is to
// have this many connections.
std::vector<Finding> CheckRdma(const TransportOptions& options, size_t connections);

// Begins a run as a leader would, up to the follower's welcome, and ends it there. That proves the
// route, both certificates, the transport, the protocol version and the follower's sandbox.
Finding CheckFollower(const Endpoint& follower, const Credentials& credentials,
                      const TransportOptions& transport, absl::Duration timeout);

}  // namespace mvx

#endif  // MVX_OPS_DOCTOR_CHECKS_H_
