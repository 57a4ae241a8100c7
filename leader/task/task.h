#ifndef MVX_LEADER_TASK_TASK_H_
#define MVX_LEADER_TASK_TASK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel/marshal/remote.h"
#include "kernel/seccomp_chain.h"
#include "leader/link/lockstep.h"
#include "leader/memory/mappings.h"
#include "leader/memory/scratch.h"
#include "leader/outputs/descriptor_table.h"
#include "leader/parallel/instrumentation.h"
#include "leader/patching/images.h"
#include "leader/patching/loader_patch.h"
#include "leader/patching/syscall_sites.h"
#include "leader/task/active_rings.h"
#include "leader/task/agent_ring.h"
#include "leader/task/canary_watch.h"
#include "leader/task/deferred_signals.h"
#include "leader/task/inputs.h"
#include "leader/task/interruptions.h"
#include "leader/task/settings.h"
#include "leader/task/shared_memory.h"
#include "leader/task/turns.h"
#include "leader/task/watchdog.h"
#include "monitor/task/running_task.h"
#include "monitor/task/shared_memory.h"
#include "proto/wire.pb.h"

namespace mvx {

// The leader's part of ExecutionScope. This class is for a run that followers repeat as a whole.
class LeaderScope : public ExecutionScope {
 public:
  // Whether followers repeat what the thread does at present.
  virtual bool checked() const { return true; }
  // Null if followers have a thread for this one. Else the stream of whatever stands in for it.
  virtual std::optional<ThreadId> stand_in() const { return std::nullopt; }
  // Whether the agent has to leave its next call to the monitor.
  virtual bool wants_attention() const { return false; }

  // The thread is the child of a call by `parent`.
  virtual void OnBirth(const LeaderScope& /*parent*/, const CloneRequest& /*request*/) {}
  // The monitor is about to look at the agent's ring.
  virtual void BeforeDrain() {}
  // In place of the watchdog, while the thread is not checked. Returns whether anything waits.
  virtual bool WatchUnchecked() { return false; }
  // Learns from an event of the thread's, which followers get only while it is checked.
  virtual void Observe(const wire::Event& /*event*/) {}
  // Returns whether it has dealt with the rest of an interlude.
  virtual bool OnInterlude() { return false; }
  // Makes it safe to patch the `syscall` at `site`, if that can be done.
  virtual bool PrepareToPatch(uint64_t /*site*/) { return true; }
};

// What the leader's monitor knows of one address space, with a member for each part. A fork
// copies it.
struct LeaderSpace {
  bool has_segments() const { return segments.has_value(); }
  Faults NeededFaults(const RunSettings& settings) const {
    const Faults unpatched = memory.code.unpatched();
    return {unpatched.cpuid && settings.faults_on_cpuid, unpatched.counter || kernel_clock == 0};
  }

  // The thread has stopped at `address` for something that needs no monitor.
  void NoteLoaderStop(uint64_t address) const {
    if (loader_patch != nullptr && memory.interpreter.Contains(address))
      loader_patch->AddSite(address - memory.interpreter.start);
  }

  ProgramMemory memory;
  Trampolines trampolines;
  // Null if the program has no loader that may be patched.
  std::shared_ptr<LoaderPatch> loader_patch;
  SyscallSites sites;
  // The kernel's clock_gettime, or 0 if it cannot be used.
  uint64_t kernel_clock = 0;
  SyncCoverage sync;
  SegmentState segments;
  // What the program last asked for, where the monitor only remembers it.
  bool dumpable = true;
  // Its threads with the same descriptors do not all have the same signal actions.
  bool has_other_actions = false;
};

// The seccomp filters that a thread of the program has installed. See own_filter.h.
struct OwnFilter {
  // Null if there are none.
  std::shared_ptr<const SeccompChain> chain;
  bool is_strict = false;
  // It has the filters from another thread, and has yet to take that one's PR_SET_NO_NEW_PRIVS.
  bool owes_no_new_privs = false;
};

// What is done for the calls that stop in the monitor. calls.h implements it.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  // Publishes the call, waits for the followers if the policy says so, makes it and publishes its
  // result.
  virtual void Handle(LeaderTask& task, RemoteCall& call) = 0;
  // For a call of the leader's alone that is not published: the result that a feature has for it.
  virtual std::optional<int64_t> AskFeatures(LeaderTask& task, RemoteCall& call) = 0;
  // Takes over a process that has just executed a program, and has not run any of it. Returns what
  // a follower needs to build the same.
  virtual wire::Exec PrepareNewProgram(LeaderTask& task) = 0;
  // See ExtendSnapshotAt.
  virtual std::optional<wire::Mapping> ExtendSnapshot(LeaderTask& task, uint64_t address) = 0;
};

// One thread of the leader's variant. It publishes an event wherever the thread stops.
class LeaderTask : public RunningTask {
 public:
  // What the task itself uses.
  struct Parts {
    const RunSettings& settings;
    Link& link;
    Lockstep& lockstep;
    RunLedger& ledger;
    TurnRepairs& repairs;
    ActiveRings& rings;
    RunOutputs& outputs;
    LeaderSharedMemory& shared_memory;
    CallHandler& calls;
    InputTrails& inputs;
    ImageCache& images;
  };

  LeaderTask(Variant& variant, const Parts& parts, ThreadId id, pid_t tid);
  ~LeaderTask() override;

  const RunSettings& settings() const { return parts_.settings; }
  LeaderSpace& space_state() const { return *space_state_; }
  const std::shared_ptr<ScratchPool>& scratch() const { return scratch_; }
  LeaderScope& scope() const override { return *scope_; }
  void set_scope(std::unique_ptr<LeaderScope> scope) { scope_ = std::move(scope); }
  DeferredSignals& deferred() { return deferred_; }
  Watchdog& watchdog() { return watchdog_; }
  Interruptions& interruptions() { return interruptions_; }
  CanaryWatch& canary() { return canary_; }
  const OwnFilter& own_filter() const { return own_filter_; }
  void SetOwnFilter(OwnFilter filter);
  // Whether the signal would enter a handler now.
  bool Handles(int signal);
  // The row by which the run treats a call, or null.
  const Syscall* RowOf(const Call& call);
  ImageCache& images() const { return parts_.images; }
  InputTrail& inputs() const { return inputs_; }
  DescriptorTable& descriptors() const { return *descriptors_; }
  // Whether the thread's descriptors are those that the address space's hints describe.
  bool uses_hints() const { return descriptors_->Serves(slot_index()); }
  bool shares_descriptors() const { return descriptors_.use_count() > 1; }
  // The thread has made its last call, and the rest of its process goes on.
  bool exiting() const { return exiting_; }
  void set_exiting() { exiting_ = true; }
  // Followers have seen that call too. Only then may its turn be passed over without its process.
  bool may_leave() const { return may_leave_; }
  void set_may_leave() { may_leave_ = true; }
  // The record that Enter has published last.
  std::string_view entry() const { return entry_; }
  // The call at which the thread is stopped, if that has this entry record.
  const RemoteCall* CallWithEntry(std::string_view entry) const;

  // For the event loop.

  // Begins as the launched process, which is about to execute the program with `signal_mask`.
  // `on_failure` gets the error if it cannot.
  void BeginFirst(uint64_t signal_mask, std::function<void(int)> on_failure);
  // Begins as the child that `parent`'s call has just created.
  void BeginChild(LeaderTask& parent, const CloneRequest& request, ChildResources resources,
                  std::function<void()> on_birth);
  // Moves what the agent has published to the open batch. Returns whether there was anything.
  // Damage to the ring ends the run, or else does so at the next call of this.
  bool Drain(bool fails_on_damage = true);
  // After Drain: whether another may have anything to do, without a word from the agent.
  bool has_active_ring() const {
    return (runs_ && !rests_in_call_) || has_damaged_ring_ || ring_.withholds_room();
  }
  // Steps in if the thread keeps others, or a signal, waiting. Returns whether anything waits.
  bool Watch(Clock::time_point now);
  void OnDying() override;
  void LeaveSpace() override;

  // For the task's own fiber.

  void Emit(wire::Event event);
  // Publishes a record in the agent's stead.
  void EmitRecord(std::string record);
  // Publishes a call's entry. Until Complete or Withdraw, the thread is stopped at that call.
  void Enter(const RemoteCall& call, uint8_t flags);
  // Publishes the result, whose record is made, and lets the thread go on from the call.
  void Complete(const RemoteCall& call, wire::Result result);
  // Lets the thread make the call again, and publishes nothing.
  void Withdraw(const RemoteCall& call);
  void AwaitFollowers() { parts_.lockstep.AwaitFollowers(); }
  // Lets followers work on what is published, as the thread will soon wait for them.
  void SendAhead() { parts_.lockstep.Demand(); }
  int64_t Execute(const Call& call);

  uint32_t TakeTurn();
  // The same, for a turn that no result names, so that followers need an event for it.
  void TakeTurnAndTell();
  // Lets others run while `wait` does. Without one, each waiting thread gets a turn.
  void Yield(const std::function<void()>& wait);

  // Whether a signal or another thread waits for an interlude.
  bool wants_interlude() const { return deferred_.deliverable() || watchdog_.must_yield; }
  // Tells the agent whether its next call has to come to the monitor.
  void UpdateAttention();
  // The last event must have said that one follows.
  Phase Interlude() override;
  // Enters the handlers of all signals that can be delivered.
  void DeliverSignals();
  // Followers apply the patch in the next interlude, which the present event has to ask for.
  void Announce(wire::Patch patch) { patches_.push_back(std::move(patch)); }

  // The thread has executed a program.
  void OnNewProgram();

 private:
  void ConfigureSlot(Slot& slot) override;
  bool MayPatchFor(const Syscall& row, uint64_t site);
  void SyncRing(bool resuming) override;
  Phase OnCall(const Call& call) override;
  Phase OnInterrupt() override;
  SegmentFault OnSegmentFault(siginfo_t& fault) override;
  Phase OnInstruction(TrappedInstruction trapped) override;
  Phase OnFault(const siginfo_t& info) override;
  int OnSignal(const siginfo_t& info) override;

  bool ReadRecord(const AgentRecord& record);
  // What the thread has to get instead of a fault beyond the end of a snapshot, if anything.
  std::optional<wire::Mapping> MendFault(const siginfo_t& info);
  // Returns the address of the handler's frame. If there is no room for that, `info` becomes the
  // SIGSEGV that the thread gets instead, and 0 says that the thread has to die of it.
  uint64_t EnterHandler(siginfo_t& info, uint64_t mask);
  // Has the processor fault on what the address space's code has come to need.
  void SettleFaults();
  // Does so in this thread, whose agent may then read the kernel's clock or not.
  void ApplyFaults();

  const Parts parts_;
  std::shared_ptr<LeaderSpace> space_state_;
  std::shared_ptr<DescriptorTable> descriptors_;
  std::shared_ptr<ScratchPool> scratch_;
  DeferredSignals deferred_{*this, [this] { UpdateAttention(); }};
  Watchdog watchdog_{
      *this, deferred_, {parts_.settings, parts_.link, parts_.lockstep, parts_.ledger}};
  Interruptions interruptions_{*this, deferred_, watchdog_};
  std::unique_ptr<LeaderScope> scope_ = std::make_unique<LeaderScope>();
  AgentRing ring_;
  CanaryWatch canary_;
  OwnFilter own_filter_;
  InputTrail& inputs_ = parts_.inputs.Begin(id());
  // The agent's write to a file, until its result has come.
  std::shared_ptr<FileWrite> write_;
  // Journal::covered() at the agent's last entry.
  uint64_t least_write_ = 0;
  bool has_damaged_ring_ = false;
  bool runs_ = false;
  // Its last record is an entry that nothing follows until the agent sets its RunPage::woken_rings.
  bool rests_in_call_ = false;
  bool demanded_room_ = false;
  bool exiting_ = false;
  bool may_leave_ = false;
  const RemoteCall* call_ = nullptr;
  std::string entry_;
  std::vector<wire::Patch> patches_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_TASK_H_
