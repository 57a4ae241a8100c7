#ifndef MVX_LEADER_LAUNCH_SIGNAL_FORWARDER_H_
#define MVX_LEADER_LAUNCH_SIGNAL_FORWARDER_H_

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"

namespace mvx {

// Decides which of the signals that mvx receives go on to the program, and when.
class SignalForwarder {
 public:
  // Takes the signals that have arrived. `is_traced` says whether a sender belongs to the run.
  void Collect(absl::FunctionRef<bool(pid_t)> is_traced);
  // Drops the signals that have arrived while there was no program. Returns whether somebody
  // outside the run has lately told it to end: a program that still runs after that has chosen to.
  static bool WasToldToEnd();
  bool empty() const { return waiting_.empty(); }
  // The signals to pass on now. A server is slower to close connections under mvx, and a signal
  // that was sent after its clients left should not overtake that. So while the program is
  // `serving`, signals wait a moment for it to catch up.
  std::vector<siginfo_t> TakeDue(bool serving, Clock::time_point last_activity);

  // Job control has stopped the first process. The caller's shell sees only mvx, which therefore
  // has to stop too if the terminal has stopped the program.
  void OnJobStop(pid_t pid, int signal);

 private:
  std::vector<siginfo_t> waiting_;
  Clock::time_point waiting_since_;
  bool stop_requested_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LAUNCH_SIGNAL_FORWARDER_H_
