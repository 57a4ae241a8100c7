#ifndef MVX_FOLLOWER_TASK_TASK_H_
#define MVX_FOLLOWER_TASK_TASK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "follower/link/stream.h"
#include "follower/task/shared_memory.h"
#include "follower/task/stall_watch.h"
#include "follower/task/thread_state.h"
#include "kernel/fd_injector.h"
#include "monitor/task/running_task.h"
#include "monitor/task/shared_memory.h"
#include "proto/wire.pb.h"

namespace mvx {

class FileFetcher;

// What a follower's monitor knows of one address space.
struct FollowerSpace {
  bool has_segments() const { return segments.has_value(); }
  // The state of a fork's child.
  FollowerSpace Fork() const { return {segments, heap_end, cookies, has_fork_advice}; }

  SegmentState segments;
  uint64_t heap_end = 0;
  // The variant's own epoll cookies, by the leader's, where translation does not give them.
  absl::flat_hash_map<uint64_t, uint64_t> cookies;
  // Some mapping may be marked MADV_DONTFORK or MADV_WIPEONFORK.
  bool has_fork_advice = false;

  // The variant has no descriptors of the program's, so these stay open from one mapping to the
  // next: the injector's socket, and the file with this hash.
  std::optional<FdInjector> injector = std::nullopt;
  std::string injected_hash = {};
  uint64_t injected = 0;
};

// The follower's part of ExecutionScope.
class FollowerScope : public ExecutionScope {
 public:
  // Takes the next event, if that ends the followers' share of the thread's work at such a place.
  virtual bool LeavesAt(wire::GateLeave::Place /*place*/) { return false; }
  // Completes the account of a divergence. `describe` names an address of the leader's.
  virtual void Explain(wire::Mismatch& /*mismatch*/,
                       const std::function<std::string(uint64_t)>& /*describe*/) const {}
};

// One thread of a follower's variant. It takes the events of its stream one by one.
class FollowerTask : public RunningTask {
 public:
  // What a thread asks of the event loop that it runs in.
  class Owner {
   public:
    virtual ~Owner() = default;
    // False if the leader has used that id for a thread that is still there.
    virtual bool IsUnused(ThreadId id) const = 0;
    // Makes the task of a thread that has just been created. It must be begun before any wait.
    virtual FollowerTask& AddThread(ThreadId id, pid_t tid) = 0;
    virtual void OnTurnGroup(const std::shared_ptr<TurnGroup>& group) = 0;
    virtual void OnDivergence(wire::Mismatch mismatch) = 0;
    // A thread could not come to a meeting that was offered in `batch`.
    virtual void OnMissedMeeting(uint64_t batch, bool for_residue) = 0;
    virtual FileFetcher& fetcher() = 0;
    // Whether threads have to stay where they rest. They are woken when that ends.
    virtual bool holds_still() const = 0;
    virtual FollowerSharedMemory& shared_memory() = 0;
  };

  FollowerTask(Variant& variant, Owner& owner, const wire::Hello& hello, Stream& stream,
               ThreadId id, pid_t tid);
  ~FollowerTask() override;

  Owner& owner() const { return owner_; }
  const wire::Hello& hello() const { return hello_; }
  Stream& stream() const { return stream_; }
  FollowerSpace& space_state() const { return *space_state_; }
  ThreadState& state() { return state_; }
  FollowerScope& scope() const override { return *scope_; }
  void set_scope(std::unique_ptr<FollowerScope> scope) { scope_ = std::move(scope); }

  // For the event loop.

  // Begins as the sandbox, which is about to execute the stub.
  void BeginFirst();
  // Begins as the child that `parent`'s call has just created.
  void BeginChild(FollowerTask& parent, const CloneRequest& request, ChildResources resources,
                  int32_t own_tid);
  // Begins as the copy of a thread that was resting at `position`. Recall comes first.
  void BeginCopy(const Position& position);
  void set_space_state(std::shared_ptr<FollowerSpace> state) { space_state_ = std::move(state); }

  // Whether the thread is stopped, and a new fiber could carry it on from its position().
  bool resting() const { return resting_; }
  const Position& position() const { return position_; }

  // Steps in if the thread runs on although an event waits for it.
  void Watch(Clock::time_point now);
  // Does what the kernel does to the memory that outlives the leader's thread.
  void DoExitDuties();
  void LeaveSpace() override;

  // For the task's own fiber.

  // Runs `wait`, which must change nothing that a snapshot has. Unless the step is midway, the
  // thread rests meanwhile, and so all that the step has done before must bear being done again.
  void Rest(absl::FunctionRef<void()> wait);
  // The present step has done something that cannot be done again.
  void MarkMidway() { midway_ = true; }
  // AwaitTurn, resting.
  void RestUntilTurn(uint32_t ticket);

  // Waits until the stream is not empty. Returns its next event, or an empty one if a record of the
  // leader's agent is next.
  const wire::Event& AwaitEvent();
  // The next event, which the leader's monitor must have made, and of this kind.
  const wire::Event& Expect(wire::Event::KindCase kind);
  // Takes a `yield` or `turn` event, if one is next.
  bool FollowTurn();
  // The leader has sent what no leader would.
  [[noreturn]] void Reject(const std::string& what);

 private:
  void ConfigureSlot(Slot& slot) override;
  void BetweenSteps() override;
  void SyncRing(bool resuming) override;
  Phase OnCall(const Call& call) override;
  Phase OnInterrupt() override;
  // Takes the meetings that come next, for a thread that has been interrupted in the program.
  Phase Meet();
  // Takes the next event, a meeting to which the thread has not come.
  void PassMeeting(bool for_residue = false);
  void AwaitAnything();
  SegmentFault OnSegmentFault(siginfo_t& fault) override;
  // Takes a reading that the leader's agent has made, if that is the next record.
  bool TakeCounter(TrappedInstruction trapped);
  Phase OnInstruction(TrappedInstruction trapped) override;
  Phase OnFault(const siginfo_t& fault) override;
  Phase Interlude() override;
  void EnterHandler(const siginfo_t& info, uint64_t mask, LeaderAddress frame);

  Owner& owner_;
  const wire::Hello& hello_;
  Stream& stream_;
  std::shared_ptr<FollowerSpace> space_state_;
  std::unique_ptr<FollowerScope> scope_ = std::make_unique<FollowerScope>();
  ThreadState state_;
  StallWatch stall_watch_;
  bool resting_ = false;
  // So is all that comes before the first step.
  bool midway_ = true;
};

// For any task of a follower's monitor.
inline FollowerTask& AsFollowing(Task& task) { return static_cast<FollowerTask&>(task); }

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_TASK_H_
