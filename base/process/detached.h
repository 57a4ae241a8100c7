#ifndef MVX_BASE_PROCESS_DETACHED_H_
#define MVX_BASE_PROCESS_DETACHED_H_

#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "base/process/blocked_signals.h"

namespace mvx {

// Runs `work` on a thread that takes no signal, and that nobody waits for. So the work must own all
// that it uses.
template <typename Work>
absl::Status StartDetached(Work work) {
  const BlockedSignals blocked;
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(std::string("cannot start a thread: ") + error.what());
  }
  return absl::OkStatus();
}

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_DETACHED_H_
