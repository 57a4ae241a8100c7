#ifndef MVX_LEADER_LEADER_H_
#define MVX_LEADER_LEADER_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/cpu.h"
#include "leader/launch/caller.h"
#include "leader/launch/placement.h"
#include "leader/launch/signal_forwarder.h"
#include "leader/link/link.h"
#include "leader/memory/shipping.h"
#include "leader/outputs/run_outputs.h"
#include "leader/parallel/instrumentation.h"
#include "leader/report/ledger.h"
#include "leader/run_options.h"
#include "leader/sleep_policy.h"
#include "leader/task/feature.h"
#include "leader/task/shared_memory.h"
#include "leader/task/task.h"
#include "monitor/monitor.h"

namespace mvx {

class PartialRun;

// The leader's monitor: one run, from the greeting of the followers to the report.
class Leader : public Monitor {
 public:
  Leader(std::unique_ptr<Bell> bell, const RunOptions& options,
         std::vector<FollowerLink> followers);

  Report Run();

  // For its tasks.

  const RunOptions& options() const { return options_; }
  Link& link() { return link_; }
  RunOutputs& outputs() { return outputs_; }
  Shipper& shipper() { return shipper_; }
  const Mapper& mapper() const { return mapper_; }
  Instrumenter& instrumenter() { return instrumenter_; }
  Lockstep& lockstep() { return lockstep_; }
  TurnRepairs& repairs() { return repairs_; }
  LeaderSharedMemory& shared_memory() { return *shared_memory_; }
  // Null unless followers run only inside gates.
  PartialRun* partial() const { return partial_; }
  RunLedger& ledger() { return ledger_; }
  const CpuModel& cpu() const { return agreement_.cpu; }
  bool faults_on_cpuid() const { return agreement_.faults_on_cpuid; }
  // How much larger a signal frame is on the host that has the largest.
  uint64_t frame_padding() const { return frame_padding_; }
  uint32_t secret() const { return placement_.secret; }
  bool uses_agent() const { return options_.policy != Level::kLockstep; }
  // Whether anything of mvx's runs in the variant, if only the sync agent.
  bool uses_rings() const { return uses_agent() || options_.threads != Threads::kSerial; }
  // Only threads that take turns can all be stopped from using rdtsc before new code appears.
  bool allows_fast_clocks() const {
    return uses_agent() && options_.threads == Threads::kSerial && partial_ == nullptr;
  }

  // Makes the task of a thread that has just been created, with its part of each feature.
  LeaderTask& AddThread(pid_t tid);
  ThreadId NewThreadId() { return ThreadId{++last_thread_}; }
  uint64_t NewTurnId() { return ++last_turn_; }

  // Moves all that the agents have published to the open batch.
  void DrainRings() { outputs_.DrainRings(); }

  void OnLaunchFailure(int error);

 private:
  absl::Status Start();
  void Loop();
  void DrainEachRing();
  // Waits until there may be more to do than when the bell had rung `count` times.
  void Rest(uint32_t count);
  bool Finished();
  void Conclude();
  bool Watch();
  void ForwardSignals();
  void Explain(size_t follower, wire::Mismatch& mismatch);
  void ExplainCall(size_t follower, wire::Mismatch& mismatch);

  void OnDeath(Task& task, int status) override;
  void OnExec(Task& task) override;
  void OnJobStop(Task& task, int signal) override;

  const RunOptions& options_;
  Placement placement_;
  RunLedger ledger_;
  Link link_;
  Lockstep lockstep_{link_, ledger_, options_.temporal_exemption, [this] { DrainRings(); }};
  TurnRepairs repairs_{link_, bell()};
  RunOutputs outputs_;
  Shipper shipper_;
  const Mapper mapper_{shipper_, ledger_, placement_.pinned_cursor};
  Instrumenter instrumenter_{options_.threads != Threads::kSerial, ledger_};
  std::unique_ptr<LeaderSharedMemory> shared_memory_;
  PartialRun* partial_ = nullptr;
  std::vector<std::unique_ptr<Feature>> features_;
  Link::Agreement agreement_;
  uint64_t frame_padding_ = 0;
  Report report_ = FailureReport();

  pid_t first_pid_ = 0;
  std::optional<int> first_status_;
  bool launched_ = false;
  uint64_t last_thread_ = 0;
  uint64_t last_turn_ = 0;
  std::optional<uint64_t> last_batch_;
  SignalForwarder forwarder_;

  Clock::time_point last_activity_;
  SleepPolicy sleep_policy_;
  Clock::time_point last_watch_;
  bool watching_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LEADER_H_
