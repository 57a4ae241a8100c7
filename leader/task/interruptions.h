// Under ptrace a signal interrupts a call even if the program ignores it, and so does the monitor
// itself. This hides such interruptions, from calls of the monitor and of the agent alike.

#ifndef MVX_LEADER_TASK_INTERRUPTIONS_H_
#define MVX_LEADER_TASK_INTERRUPTIONS_H_

#include <cstdint>
#include <optional>

#include "leader/task/deferred_signals.h"
#include "leader/task/watchdog.h"
#include "monitor/task/task.h"

namespace mvx {

class Interruptions {
 public:
  Interruptions(Task& task, DeferredSignals& deferred, Watchdog& watchdog)
      : task_(task), deferred_(deferred), watchdog_(watchdog) {}

  // Makes a call that a signal may interrupt. Interruptions that the program must not see are not
  // returned.
  int64_t Execute(Call call);

  // The rest is for a thread that has stopped for no call of its own.

  // Whether the stop has interrupted a call of the agent's.
  bool InAgentCall() const;
  // If the thread is in the agent's call, or about to be, this either restarts that call unseen or
  // lets the agent bring it to the monitor.
  void SteerAgent(bool to_monitor);
  // If an ignored signal has cut the agent's transfer or its wait short, this does the rest.
  void FinishAgentTransfer();

 private:
  int64_t ExecuteOnce(Call call);
  int64_t FinishTransfer(const Call& call, int64_t done);
  bool SocketTimesOut(const Call& call);
  void ShortenTimeout(Call& call);

  Task& task_;
  DeferredSignals& deferred_;
  Watchdog& watchdog_;
  // When the last call that was restarted began, and when its timeout ends.
  Clock::time_point began_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_INTERRUPTIONS_H_
