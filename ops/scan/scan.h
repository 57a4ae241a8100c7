#ifndef MVX_OPS_SCAN_SCAN_H_
#define MVX_OPS_SCAN_SCAN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// `mvxctl scan`. Returns the exit status.
absl::StatusOr<int> RunScan(const std::vector<std::string>& arguments);

}  // namespace mvx

#endif  // MVX_OPS_SCAN_SCAN_H_
