#ifndef MVX_LEADER_REPORT_LEDGER_H_
#define MVX_LEADER_REPORT_LEDGER_H_

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/fiber/fiber.h"
#include "leader/report/report.h"
#include "monitor/status/histogram.h"

namespace mvx {

// Carries the state of a live run from the monitor's thread to the metrics port's. The monitor
// updates the report once in each round of its loop, never for a single call.
class RunStats {
 public:
  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(report_);
  }
  // The report lists no followers until all have joined.
  Report Read() const {
    const std::lock_guard lock(mutex_);
    return report_;
  }

  Histogram lockstep_wait;
  Histogram output_hold;

 private:
  mutable std::mutex mutex_;
  Report report_;
};

// Where the parts of the leader count their work and warn the operator. Only the monitor's thread
// uses it, so counting is a plain increment.
class RunLedger {
 public:
  // `stats` is null unless the run serves metrics. The counts go on from those in `past`.
  explicit RunLedger(RunStats* stats = nullptr, const Report& past = {});

  void CountAgentCalls(uint64_t calls) { agent_calls_ += calls; }
  void CountMonitorCall() { ++monitor_calls_; }
  void CountLockstepCall() { ++lockstep_calls_; }
  void CountSyncOp() { ++sync_ops_; }
  // Accesses to external shared memory.
  void CountAgentAccess() { ++agent_accesses_; }
  void CountMonitorAccess() { ++monitor_accesses_; }
  void CountExemptWrite() { ++exempt_writes_; }
  void CountGateEntry() { ++gate_entries_; }
  uint64_t gate_entries() const { return gate_entries_; }

  // Charges the running fiber's time to a cause, for as long as it exists. Causes are few, and
  // mvx's own words.
  class TimedStop {
   public:
    TimedStop(RunLedger& ledger, std::string_view cause);
    ~TimedStop();
    TimedStop(const TimedStop&) = delete;
    TimedStop& operator=(const TimedStop&) = delete;

   private:
    friend class RunLedger;

    RunLedger& ledger_;
    const Fiber* const fiber_ = Fiber::Current();
    const int index_;
    Clock::time_point began_ = Clock::now();
  };
  // The time for which one of these exists is not mvx's doing, and so no part of the fiber's stop,
  // even if the thread is killed meanwhile.
  class OwnTime {
   public:
    explicit OwnTime(RunLedger& ledger);
    ~OwnTime();
    OwnTime(const OwnTime&) = delete;
    OwnTime& operator=(const OwnTime&) = delete;

   private:
    TimedStop* stop_ = nullptr;
    const Clock::time_point began_ = Clock::now();
  };
  // Records that a call has waited for the followers from `began` until now.
  void NoteLockstepWait(Clock::time_point began);
  // The same for an agent, whose thread has not stopped in the monitor.
  void NoteAgentsWait(std::string_view cause, Clock::time_point began);
  // Takes the time that each output was held. Null without metrics, so that nobody need measure it.
  Histogram* hold_times() const { return stats_ != nullptr ? &stats_->output_hold : nullptr; }

  // Prints only the first message on each topic.
  void WarnOnce(const std::string& topic, const std::string& message);
  // No diversity was asked for, so its lack earns no warning.
  void ExpectNoDiversity() { expects_diversity_ = false; }
  // Lists a file in the report whose code is at the same address in all variants.
  void NoteNotDiversified(const std::string& name);
  // The same for anything that --diversity should have changed. An empty warning is not printed.
  void NoteShortfall(const std::string& name, const std::string& warning);

  // Says why the run makes no progress, or with empty text that it does.
  void ShowStuck(const std::string& reason) const {
    Publish([&reason](Report& run) { run.set_stuck(reason); });
  }

  // Shows the counts on the metrics port, if there is one, along with what `change` does to the
  // Report there.
  template <typename Change>
  void Publish(const Change& change) const {
    if (stats_ == nullptr) return;
    stats_->Update([&](Report& report) {
      CopyCounts(report);
      change(report);
    });
  }
  // Copies all that the ledger holds into the run's final report.
  void Finish(Report& report) const;

 private:
  void CopyCounts(Report& report) const;
  int IndexOfCause(std::string_view cause);
  void AddStop(int index, std::chrono::nanoseconds taken);
  void AddWait(int index, std::chrono::nanoseconds waited);

  RunStats* const stats_;
  uint64_t agent_calls_ = 0;
  uint64_t monitor_calls_ = 0;
  uint64_t lockstep_calls_ = 0;
  uint64_t sync_ops_ = 0;
  uint64_t agent_accesses_ = 0;
  uint64_t monitor_accesses_ = 0;
  uint64_t gate_entries_ = 0;
  uint64_t exempt_writes_ = 0;
  const uint64_t restarts_;
  bool expects_diversity_ = true;
  // RunStats has the same list.
  google::protobuf::RepeatedPtrField<StopCount> stops_;
  absl::flat_hash_map<std::string, int> causes_;
  absl::flat_hash_map<const Fiber*, TimedStop*> open_stops_;
  std::set<std::string> warned_;
  std::vector<std::string> not_diversified_;
};

}  // namespace mvx

#endif  // MVX_LEADER_REPORT_LEDGER_H_
