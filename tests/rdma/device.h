#ifndef MVX_TESTS_RDMA_DEVICE_H_
#define MVX_TESTS_RDMA_DEVICE_H_

#include <cstdlib>
#include <string>

#include "absl/time/time.h"
#include "proto/transport/rdma/host.h"

namespace mvx::rdma {

// Reached only when a test fails.
inline constexpr absl::Duration kPatience = absl::Seconds(100);

// Both ends of every connection use it.
inline std::string DeviceUnderTest() {
  const char* chosen = std::getenv("MVX_TEST_RDMA_DEVICE");
  return chosen != nullptr ? chosen : ListDevices().front();
}

}  // namespace mvx::rdma

#endif  // MVX_TESTS_RDMA_DEVICE_H_
