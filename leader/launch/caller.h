// What passes from mvx's caller to the program: descriptors, signal settings and signals.

#ifndef MVX_LEADER_LAUNCH_CALLER_H_
#define MVX_LEADER_LAUNCH_CALLER_H_

#include <linux/filter.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/run_options.h"

namespace mvx {

struct SignalSettings {
  uint64_t mask = 0;
  uint64_t ignored = 0;
};

// Records the signal settings and the limit of descriptors that the caller gave mvx, for the
// program to inherit. Call it first in main.
void RememberCaller();
const SignalSettings& CallerSignals();

// Starts a traced child whose first call that stops is the one that executes the program. From then
// on this process catches the signals that are meant for the program, and adopts its orphans.
absl::StatusOr<pid_t> LaunchProgram(const RunOptions& options,
                                    const std::vector<sock_filter>& call_filter);

std::vector<siginfo_t> TakeReceivedSignals();
// How many of all such signals were SIGTERM or SIGINT.
uint64_t RequestsToEnd();
void ForwardSignal(pid_t pid, const siginfo_t& info);

}  // namespace mvx

#endif  // MVX_LEADER_LAUNCH_CALLER_H_
