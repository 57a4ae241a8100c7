#ifndef MVX_OPS_CERTS_H_
#define MVX_OPS_CERTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// `mvxctl certs`: takes the words after that, and returns the exit status.
absl::StatusOr<int> RunCerts(const std::vector<std::string>& arguments);

}  // namespace mvx

#endif  // MVX_OPS_CERTS_H_
