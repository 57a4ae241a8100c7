// One leading thread of a partial run.
//
// *Inside* a gate the thread is replicated like any other. It has the turn, and whatever else could
// write to its memory stands still. *Outside*, it publishes nothing and runs in parallel with the
// others; it takes the turn only to change the address space. Where a gate's thread would give up
// the turn, it *pauses*: it leaves, and enters again at the same instruction.

#ifndef MVX_LEADER_PARTIAL_THREAD_H_
#define MVX_LEADER_PARTIAL_THREAD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "kernel/clone.h"
#include "kernel/marshal/remote.h"
#include "leader/partial/frames.h"
#include "leader/partial/space.h"
#include "leader/task/feature.h"
#include "proto/wire.pb.h"

namespace mvx {

class PartialThread : public LeaderScope {
 public:
  PartialThread(const PartialParts& parts, LeaderTask& task);
  ~PartialThread() override;
  PartialThread(const PartialThread&) = delete;
  PartialThread& operator=(const PartialThread&) = delete;

  bool checked() const override { return inside_; }
  // Outside gates there should be no records, and followers reject any.
  std::optional<ThreadId> stand_in() const override;
  bool wants_attention() const override { return !inside_ && (owes_wait_ || frozen_); }

  void OnBirth(const LeaderScope& parents_scope, const CloneRequest& request) override;
  // Adds the agent's calls outside gates to the run's count.
  void BeforeDrain() override;
  bool WatchUnchecked() override;
  Phase BeforeResume(int signal) override;
  bool OnStop(Stop stop) override;
  void Observe(const wire::Event& event) override;
  bool OnInterlude() override;
  bool PrepareToPatch(uint64_t site) override;

 private:
  // How the thread enters.
  struct Entry {
    // The slot of the thread that left the registers behind, if they are not new.
    std::optional<uint32_t> earlier_context = std::nullopt;
    bool resumes = false;
    std::optional<uint64_t> call = std::nullopt;
  };

  // thread.cc
  void Join(std::shared_ptr<PartialSpace> space);
  void OnNewProgram(const wire::Exec& exec);
  void OnResult(const wire::Result& result);
  void OnTrap(uint64_t address);
  void PassTrap(uint64_t address);
  bool OnFaultInside(const siginfo_t& info);
  bool OnFaultOutside(const siginfo_t& info);

  // thread_switch.cc
  void Enter(const Entry& entry);
  void Leave(wire::GateLeave leave);
  void Pause(wire::GateLeave::Place place);
  void Resume(std::optional<uint64_t> call = std::nullopt);
  std::vector<uint64_t> ArmWanted();
  void TakeTurn();
  void Freeze(bool other_processes);
  void Release();
  void StandStill();
  bool Runs() const;

  // thread_calls.cc
  bool OnCallInside(const Call& call);
  bool HasToPause(const RemoteCall& remote);
  void OnCallOutside(const Call& call);
  void MakeCall(RemoteCall& remote);

  const PartialParts parts_;
  LeaderTask& task_;
  std::shared_ptr<PartialSpace> space_;
  GateFrames frames_;
  bool inside_ = false;
  bool paused_ = false;
  // How a thread that is born inside a gate enters.
  std::optional<Entry> birth_;
  uint64_t rax_at_entry_ = 0;

  // A gate's work may be unverified, so the thread's next call waits.
  bool owes_wait_ = false;
  // The thread with the turn needs this one to stand still; or this one needs others to.
  bool frozen_ = false;
  bool freezes_ = false;
  bool job_stopped_ = false;
  // An interruption has overtaken a trap or fault, which has to be reported before anything else.
  bool fault_pending_ = false;
  // rdtsc does not trap until the thread next enters.
  bool reads_counter_ = false;

  Call call_;
  pid_t own_tid_ = 0;
  // The bytes of the thread's stack_t.
  std::string signal_stack_;
  uint64_t counted_calls_ = 0;
  uint64_t calls_at_last_stop_ = 0;
};

class PartialExecution : public Feature {
 public:
  PartialExecution(std::unique_ptr<PartialRun> run, const PartialParts& parts)
      : run_(std::move(run)), parts_(parts) {}

  void Attach(LeaderTask& task) override {
    task.set_scope(std::make_unique<PartialThread>(parts_, task));
  }
  void Describe(wire::Hello& hello) const override {
    hello.mutable_partial();
    // Migrated pages hold canaries and guarded pointers.
    hello.set_own_guards(false);
  }
  absl::Status Finish() override { return run_->Finish(parts_.ledger.gate_entries()); }

 private:
  std::unique_ptr<PartialRun> run_;
  const PartialParts parts_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_THREAD_H_
