#ifndef MVX_PROTO_TRANSPORT_RDMA_HOST_H_
#define MVX_PROTO_TRANSPORT_RDMA_HOST_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

// What this host offers for RDMA.

namespace mvx::rdma {

// The names of the devices, sorted. It reads one folder and loads nothing.
std::vector<std::string> ListDevices();

// Fails with "no RDMA device" unless this host has one, named `device` if that is a name.
absl::Status RequireDevice(const std::string& device);

struct Finding {
  enum class Verdict : uint8_t {
    kGood,
    kAbsent,  // No fault, unless the operator means to use it.
    kBad,
  };

  Verdict verdict;
  // One line each. The remedy is empty if all is good.
  std::string text;
  std::string remedy;
};

// Checks the devices, their ports, rdma-core and the locked-memory limit, for a process that is to
// have this many connections.
std::vector<Finding> CheckHost(size_t connections);

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_HOST_H_
