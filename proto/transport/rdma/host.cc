#include "proto/transport/rdma/host.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/log.h"
#include "proto/transport/endpoint.h"

namespace mvx::rdma {

std::vector<std::string> ListDevices() {
  std::vector<std::string> devices = NamesIn(kDevicesFolder);
  std::ranges::sort(devices);
  return devices;
}

absl::Status RequireDevice(const std::string& device) {
  const std::vector<std::string> devices = ListDevices();
  if (devices.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no RDMA device in ", kDevicesFolder,
                     ".\nLoad the adapter's driver, or use --transport auto or grpc."));
  }
  if (device.empty() || IsIpAddress(device) || std::ranges::binary_search(devices, device)) {
    return absl::OkStatus();
  }
  return absl::NotFoundError(
      absl::StrCat("no RDMA device is named \"", Escape(device),
                   "\".\nGive --rdma-device one of: ", absl::StrJoin(devices, ", "), "."));
}

std::optional<uint64_t> LockedMemoryLimit() {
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
