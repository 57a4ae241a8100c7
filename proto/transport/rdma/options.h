#ifndef MVX_PROTO_TRANSPORT_RDMA_OPTIONS_H_
#define MVX_PROTO_TRANSPORT_RDMA_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/flags/flag_set.h"

namespace mvx {

enum class Transport : uint8_t { kAuto, kRdma, kGrpc };

enum class RdmaEncryption : uint8_t { kOn, kOffForTrustedFabric };

struct TransportOptions {
  Transport transport = Transport::kAuto;
  // A device's name or one of its IP addresses. Empty unless given.
  std::string device;
  RdmaEncryption encryption = RdmaEncryption::kOn;
};

void AddTransportFlags(FlagSet& flags, TransportOptions& options);

// The flags that set these options.
std::vector<std::string> TransportArguments(const TransportOptions& options);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_RDMA_OPTIONS_H_
