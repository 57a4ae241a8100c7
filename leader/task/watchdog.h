#ifndef MVX_LEADER_TASK_WATCHDOG_H_
#define MVX_LEADER_TASK_WATCHDOG_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/clock.h"
#include "leader/report/ledger.h"
#include "leader/task/deferred_signals.h"
#include "leader/task/meetings.h"
#include "leader/task/settings.h"
#include "monitor/task/running_task.h"
#include "proto/wire.pb.h"

namespace mvx {

// Gets a leading thread to let other threads, or its own signals, have their turn.
class Watchdog {
 public:
  struct Parts {
    const RunSettings& settings;
    Link& link;
    Lockstep& lockstep;
    RunLedger& ledger;
  };
  Watchdog(RunningTask& task, const DeferredSignals& deferred, const Parts& parts)
      : task_(task),
        deferred_(deferred),
        settings_(parts.settings),
        ledger_(parts.ledger),
        meetings_(task, parts.link, parts.lockstep) {}

  // The thread has produced an event. Returns Chunk::cpu_ms for it.
  uint64_t NoteEvent();
  Clock::time_point last_event() const { return last_event_; }

  // For the event loop: steps in if the thread keeps anything waiting. Returns whether anything
  // waits.
  bool Watch(Clock::time_point now);
  // After Watch: says whom the thread has kept waiting for so long that the run counts as stuck.
  std::string LongStarvation(Clock::time_point now) const;
  // For the interrupted thread: looks for a place at which all variants can have an interlude, and
  // returns the event that names it.
  std::optional<wire::Event> FindPlace();

  // For an interlude: whether the thread passes the turn on now. If not, `must_yield` may stay set.
  bool TakeYield();

  // The thread has to pass the turn on in an interlude.
  bool must_yield = false;
  // The thread has stopped for what takes nanoseconds natively: a query, or one instruction.
  bool in_passing = false;
  // The monitor is making a call of the program's.
  bool in_call = false;

 private:
  bool IsMeetingDue(Clock::time_point now) const;
  // Looks for a loop in which the thread waits.
  std::optional<wire::Spin> Probe();
  void WarnOfStarvation(bool of_threads);

  RunningTask& task_;
  const DeferredSignals& deferred_;
  const RunSettings& settings_;
  RunLedger& ledger_;
  Meetings meetings_;
  Clock::time_point last_event_ = Clock::now();
  absl::Duration cpu_time_;
  // The turn in which the thread was last seen to keep others waiting, and since when.
  uint32_t contended_ticket_ = 0;
  std::optional<Clock::time_point> contended_since_;
  // How often it has kept the turn since it had to yield, and until when it may.
  uint32_t reprieves_ = 0;
  Clock::time_point reprieve_ends_;
  // When and for how many instructions to look for a loop next.
  Clock::time_point next_probe_;
  uint32_t probe_steps_ = 0;
  // The search for a loop that counts is costly, so its rest outlasts the thread's next event.
  Clock::time_point next_count_probe_;
  // Those of the last probe if it has found a loop, as the thread is likely to stay in that.
  uint32_t proven_steps_ = 0;
  bool probes_ = false;
  // Since when it has kept threads or a signal waiting without a call.
  std::optional<Clock::time_point> starving_since_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_WATCHDOG_H_
