#ifndef MVX_LEADER_LEADER_H_
#define MVX_LEADER_LEADER_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "leader/launch/placement.h"
#include "leader/launch/signal_forwarder.h"
#include "leader/run_options.h"
#include "leader/sleep_policy.h"
#include "leader/stuck_watch.h"
#include "leader/task/calls.h"
#include "leader/task/feature.h"
#include "monitor/monitor.h"

namespace mvx {

// Runs the program to its end under `followers`, telling the operator of all that goes wrong.
// Reaps every child of this process that ends meanwhile.
Report RunLeader(const RunOptions& options, std::vector<FollowerLink> followers);

// The leader's monitor: one run, from the greeting of the followers to the report. It builds the
// parts and runs the event loop. No part knows this class.
class Leader : public Monitor {
 public:
  Leader(std::unique_ptr<Bell> bell, const RunOptions& options,
         std::vector<FollowerLink> followers);

  Report Run();

 private:
  absl::Status Start();
  absl::Status AddFeatures();
  absl::Status Greet();
  // Makes the task of a thread that has just been created, with its part of each feature.
  LeaderTask& AddThread(pid_t tid);
  void OnLaunchFailure(int error);
  void Loop();
  void DrainEachRing();
  // Brings all that has been published into the open batch, for a call that waits.
  void CloseBatch();
  std::vector<std::pair<pid_t, pid_t>> ListProcesses() const;
  // Waits until there may be more to do than when the bell had rung `count` times.
  void Rest(uint32_t count);
  bool Finished();
  void Halt();
  // Names the files that have unverified writes, and after a divergence undoes those.
  void SettleFiles(bool diverged);
  // `failed` says that mvx itself has stopped the run.
  void Conclude(bool failed);
  bool Watch();
  void ForwardSignals();
  void Explain(const wire::Hello& hello, wire::Mismatch& mismatch);
  void OnFinding(const std::shared_ptr<Finding>& finding);
  void Reach(Feature::Milestone milestone);
  Report ReportSoFar();

  void OnDeath(Task& task, int status) override;
  void OnExec(Task& task) override;
  void OnJobStop(Task& task, int signal) override;
  // A thread may have written to a file until its last moment.
  void OnAllDead() override { outputs_.DrainRings(); }

  const RunOptions& options_;
  Placement placement_;
  RunSettings settings_;
  RunLedger ledger_;
  Link link_;
  Lockstep lockstep_{link_, ledger_, options_.temporal_exemption, [this] { CloseBatch(); }};
  Numbering numbering_;
  TurnRepairs repairs_{link_, bell()};
  ActiveRings rings_{bell().page()};
  RunOutputs outputs_;
  Shipper shipper_;
  ImageCache images_;
  LoaderPatches loader_patches_;
  const Mapper mapper_{shipper_, ledger_, placement_.pinned_cursor, options_.slides_images,
                       PinnedModules(options_.pinned)};
  Instrumenter instrumenter_{settings_.parallel, ledger_};
  std::unique_ptr<LeaderSharedMemory> shared_memory_;
  InputTrails inputs_{[this] { return BatchMarks{link_.open_batch(), link_.settled()}; }};
  Features features_ = options_.features;
  Calls calls_;
  Report report_ = FailureReport();
  std::vector<wire::UnverifiedFile> unverified_files_;

  pid_t first_pid_ = 0;
  std::optional<int> first_status_;
  bool launched_ = false;
  std::optional<uint64_t> last_batch_;
  SignalForwarder forwarder_;

  Clock::time_point last_activity_;
  SleepPolicy sleep_policy_;
  StuckWatch stuck_watch_{ledger_};
  Clock::time_point last_watch_;
  bool watching_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LEADER_H_
