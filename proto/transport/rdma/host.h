#ifndef MVX_PROTO_TRANSPORT_RDMA_HOST_H_
#define MVX_PROTO_TRANSPORT_RDMA_HOST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

// What this host offers for RDMA.

namespace mvx::rdma {

inline constexpr char kDevicesFolder[] = "/sys/class/infiniband";

// The names of the devices, sorted. It reads one folder and loads nothing.
std::vector<std::string> ListDevices();

// Fails with "no RDMA device" unless this host has one, named `device` if that is a name.
absl::Status RequireDevice(const std::string& device);

// The ring, a share of the send pool, and an allowance for the device's own queues.
inline constexpr uint64_t kLockedPerConnection = uint64_t{1280} << 10;

// mvx does not raise the limit itself, since the program would inherit that.
inline constexpr char kRaiseLimit[] =
    "Raise RLIMIT_MEMLOCK to 1280 KiB for each follower, with `ulimit -l` or systemd's "
    "LimitMEMLOCK.";

// How many bytes this process may lock, or nothing if it has no limit.
std::optional<uint64_t> LockedMemoryLimit();

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_HOST_H_
