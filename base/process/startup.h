#ifndef MVX_BASE_PROCESS_STARTUP_H_
#define MVX_BASE_PROCESS_STARTUP_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace mvx {

// Returns the descriptors that the caller passed, in rising order. Call it before opening any.
//
// It then fills each closed standard stream with a close-on-exec /dev/null. Otherwise a socket
// would get that number, and with it our messages.
std::vector<int> ClaimInheritedDescriptors();

// The path of this executable, or nothing if /proc does not say.
std::string OwnExecutable();

// `bazel run` starts a binary in its runfiles. This goes back to the folder where the user typed
// that, and does nothing if the binary was started any other way.
absl::Status ReturnToCallersFolder();

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_STARTUP_H_
