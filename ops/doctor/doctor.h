#ifndef MVX_OPS_DOCTOR_DOCTOR_H_
#define MVX_OPS_DOCTOR_DOCTOR_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// `mvxctl doctor`: takes the words after that, and returns the exit status.
absl::StatusOr<int> RunDoctor(const std::vector<std::string>& arguments);

}  // namespace mvx

#endif  // MVX_OPS_DOCTOR_DOCTOR_H_
