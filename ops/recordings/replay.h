#ifndef MVX_OPS_RECORDINGS_REPLAY_H_
#define MVX_OPS_RECORDINGS_REPLAY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// `mvxctl replay`: takes the words after that, and returns the exit status.
absl::StatusOr<int> RunReplay(const std::vector<std::string>& arguments);

}  // namespace mvx

#endif  // MVX_OPS_RECORDINGS_REPLAY_H_
