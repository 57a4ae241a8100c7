#ifndef MVX_OPS_RECORDINGS_DUMP_H_
#define MVX_OPS_RECORDINGS_DUMP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// `mvxctl dump`: takes the words after that, and returns the exit status.
absl::StatusOr<int> RunDump(const std::vector<std::string>& arguments);

}  // namespace mvx

#endif  // MVX_OPS_RECORDINGS_DUMP_H_
