#ifndef MVX_KERNEL_LAUNCH_H_
#define MVX_KERNEL_LAUNCH_H_

#include <sys/types.h>

#include <functional>

#include "absl/status/statusor.h"

namespace mvx {

// Forks a child that runs `body` once it is traced, with all signals blocked. Other threads do not
// survive the fork, so `body` may make system calls only. If it returns, the child exits with
// errno as its status.
absl::StatusOr<pid_t> LaunchTraced(const std::function<void()>& body);

// A monitor needs a few descriptors for each process and connection of its variant.
void RaiseOwnDescriptorLimit();

}  // namespace mvx

#endif  // MVX_KERNEL_LAUNCH_H_
