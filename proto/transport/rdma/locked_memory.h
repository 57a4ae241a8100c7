#ifndef MVX_PROTO_TRANSPORT_RDMA_LOCKED_MEMORY_H_
#define MVX_PROTO_TRANSPORT_RDMA_LOCKED_MEMORY_H_

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

namespace mvx::rdma {

// The ring, a share of the send pool, and an allowance for the device's own queues.
inline constexpr uint64_t kLockedPerConnection = uint64_t{1280} << 10;

// mvx does not raise the limit itself, since the program would inherit that.
inline constexpr char kRaiseLimit[] =
    "Raise RLIMIT_MEMLOCK to 1280 KiB for each follower, with `ulimit -l` or systemd's "
    "LimitMEMLOCK.";

// How many bytes this process may lock, or nothing if it has no limit.
inline std::optional<uint64_t> LockedMemoryLimit() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
  if (syscall(SYS_capget, &header, held) == 0 &&
      (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0) {
    return std::nullopt;
  }
  rlimit limit = {};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return limit.rlim_cur;
}

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_LOCKED_MEMORY_H_
