#ifndef MVX_MONITOR_TASK_TASK_H_
#define MVX_MONITOR_TASK_TASK_H_

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/fiber/fiber.h"
#include "kernel/clone.h"
#include "kernel/marshal/plan.h"
#include "kernel/signals.h"
#include "kernel/tracee.h"
#include "monitor/memory/address_space.h"
#include "monitor/task/thread_mode.h"
#include "monitor/task/thread_signals.h"
#include "monitor/variant.h"
#include "proto/thread_id.h"

namespace mvx {

struct Process {
  pid_t pid = 0;
  std::shared_ptr<SignalActions> actions = std::make_shared<SignalActions>();
  std::vector<Task*> threads;
};

// For a fiber: waits until the ticket is served. It keeps the page mapped meanwhile.
void AwaitTicket(std::shared_ptr<TurnPage> page, uint32_t ticket);

// For a fiber: runs the thread, or steps it once, until an instruction raises a signal.
siginfo_t RunToFault(Tracee& tracee, bool steps);

// One thread of a variant: its process, its address space and its part in the turn. The parts of a
// monitor work on this, and running_task.h adds the loop that calls them, on the thread's own
// fiber.
class Task {
 public:
  Task(Variant& variant, ThreadId id, pid_t tid);
  virtual ~Task();
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  ThreadId id() const { return id_; }
  Variant& variant() const { return variant_; }
  Tracee& tracee() { return tracee_; }
  user_regs_struct& regs() { return tracee_.regs; }
  ThreadSignals& signals() { return signals_; }
  ThreadMode& mode() const { return *mode_; }
  void set_mode(std::unique_ptr<ThreadMode> mode) { mode_ = std::move(mode); }
  Process& process() const { return *process_; }
  // These three exist once the first program has been executed, and until the task leaves.
  AddressSpace& space() const { return *space_; }
  const std::shared_ptr<AddressSpace>& shared_space() const { return space_; }
  Slot& slot() const { return *lease_.slot; }
  TurnGroup& turn() const { return *space_->turn(); }
  bool has_space() const { return space_ != nullptr; }
  uint32_t slot_index() const { return lease_.index; }

  // A page in the variant for the arguments of the monitor's calls in this thread.
  uint64_t SpareMemory() const;

  // Whether another process can write to this one's memory.
  bool SharesWithOtherProcess() const;
  // Where the thread is within the agent's code, if it is there.
  std::optional<uint32_t> AgentOffset() const;

  // `regs` as a debugger should see them: for a thread in the agent, as they were at its call.
  user_regs_struct OutsideAgent(user_regs_struct regs) const;

  void Begin(std::function<void()> life) { fiber_ = std::make_unique<Fiber>(std::move(life)); }
  void Wake() {
    if (fiber_ != nullptr) fiber_->Wake();
  }
  // The thread is dead, or will be killed: its fiber is unwound and never runs again.
  void End() { fiber_.reset(); }
  bool ended() const { return fiber_ == nullptr; }
  // The thread has stopped on its way to death, and its fiber has ended.
  virtual void OnDying() { Tracee::LetDie(tracee_.tid()); }
  // Gives up the slot, and the place in the turn group.
  virtual void LeaveSpace();

  // The rest is for the task's own fiber.

  // Ends the run, because mvx cannot do its job.
  [[noreturn]] void Fail(const std::string& reason);
  void Check(const absl::Status& status) {
    if (!status.ok()) Fail(std::string(status.message()));
  }
  void CheckPlan(const PlanSummary& plan) {
    if (plan.overflowed) Fail("out of memory for the arguments of a call");
  }
  template <typename T>
  T Check(absl::StatusOr<T> value) {
    Check(value.status());
    return *std::move(value);
  }

  void AwaitTurn(uint32_t ticket);
  void GiveUpTurn();
  // Whether the last of those two was AwaitTurn. Agents pass the turn on without the monitor.
  bool took_turn() const { return took_turn_; }
  // Leaves a turn group of which it is the only member for `group`, where it has no ticket yet.
  void JoinTurn(std::shared_ptr<TurnGroup> group, bool with_agent);

  // All that a new thread or process needs from its parent's monitor, made before the call so that
  // a shortage is the call's error. A process that `shares_memory` stays in the turn group.
  struct ChildResources {
    std::shared_ptr<AddressSpace> space;
    AddressSpace::Lease lease;
  };
  absl::StatusOr<ChildResources> PrepareChild(const CloneRequest& request, bool shares_memory,
                                              uint64_t turn_id);
  // Makes this task the child that `parent`'s call has just created. `life` runs once it is ready.
  void BeginAsChild(Task& parent, const CloneRequest& request, ChildResources resources,
                    std::function<void()> life);

  // What a task knows besides its slot, for a thread that goes on in another follower.
  struct Memento {
    bool took_turn = false;
    std::optional<uint64_t> interrupted;
  };
  Memento Remember() const { return {took_turn_, interrupted_}; }
  // Makes a task that has no fiber yet that thread, in the process of `sibling`, which may be
  // itself.
  void Recall(const Memento& memento, Task& sibling, ChildResources resources);

  // After exec: replaces the address space. The tracee's gadget must work.
  void EnterNewProgram(uint64_t turn_id);
  // Whether the processor has yet to be told of the address space's faults, and tells it.
  bool owes_faults() const { return faults_ != space_->code().faults; }
  void FollowFaults();

  void SetSectionWrapper(uint64_t address);

  // Makes the program's call end with `result`. If that asks for a restart, the signals that are
  // delivered next decide whether it happens.
  void Return(const Call& call, int64_t result);
  // Settles an interrupted call, for a handler with `action` or, with null, for none.
  void SettleInterruption(const SignalAction* action);

  // Lets a fault in the agent's access to the program's memory fail that access.
  bool RecoverAgentFault(const siginfo_t& info);
  // The part of that which moves the thread past the agent's access to a segment, if it is in one.
  bool SkipFailedTouch();

 protected:
  // Fills in the parts of a new slot that depend on the role.
  virtual void ConfigureSlot(Slot& slot) = 0;

 private:
  void Join(std::shared_ptr<Process> process);
  void EnterSpace(std::shared_ptr<AddressSpace> space, AddressSpace::Lease lease);

  Variant& variant_;
  const ThreadId id_;
  Tracee tracee_;
  ThreadSignals signals_;
  std::unique_ptr<ThreadMode> mode_ = std::make_unique<ThreadMode>();
  std::shared_ptr<Process> process_;
  std::shared_ptr<AddressSpace> space_;
  AddressSpace::Lease lease_;
  bool took_turn_ = false;
  // What the processor faults on in this thread. Every variant is started so.
  Faults faults_ = {.counter = true};
  // The number of the interrupted call whose result is in rax.
  std::optional<uint64_t> interrupted_;
  std::unique_ptr<Fiber> fiber_;
};

// While one of these exists, the thread stays on its monitor's core: see kernel/escort.h.
class Escorted {
 public:
  explicit Escorted(Task& task) : tracee_(task.tracee()), before_(tracee_.escort()) {
    tracee_.SetEscort(&task.variant().escort());
  }
  Escorted(const Escorted&) = delete;
  Escorted& operator=(const Escorted&) = delete;
  ~Escorted() { tracee_.SetEscort(before_); }

 private:
  Tracee& tracee_;
  Escort* const before_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_TASK_H_
