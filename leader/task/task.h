#ifndef MVX_LEADER_TASK_TASK_H_
#define MVX_LEADER_TASK_TASK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernel/marshal/remote.h"
#include "leader/space.h"
#include "leader/task/deferred_signals.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

class Leader;
class PartialThread;

// One thread of the leader's variant.
class LeaderTask : public Task {
 public:
  LeaderTask(Leader& leader, ThreadId id, pid_t tid);
  ~LeaderTask() override;

  Leader& leader() const { return leader_; }
  LeaderSpace& notes() const { return *notes_; }
  const std::shared_ptr<LeaderSpace>& shared_notes() const { return notes_; }
  // Null unless the run is partial.
  PartialThread* partial() const { return partial_.get(); }
  DeferredSignals& deferred() { return deferred_; }
  // Whether the thread's descriptors are those that the address space's hints describe.
  bool uses_hints() const { return uses_hints_; }
  void StopUsingHints();
  bool HasTurn() const {
    return has_space() && slot().turn.claim.load() == turn().page->serving.load();
  }
  // The thread has made its last call, and the rest of its process goes on.
  bool exiting() const { return exiting_; }
  void set_exiting() { exiting_ = true; }
  // The call at which the thread is stopped, if that has this entry record.
  const RemoteCall* CallWithEntry(std::string_view entry) const;

  // For the event loop.

  // Begins as the launched process, which is about to execute the program.
  void BeginFirst();
  // Begins as the child that `parent`'s call has just created.
  void BeginChild(LeaderTask& parent, const CloneRequest& request, ChildResources resources,
                  std::function<void()> on_birth);
  // Moves what the agent has published to the open batch. Returns whether there was anything.
  bool Drain();
  // Steps in if the thread keeps others, or a signal, waiting. Returns whether anything waits.
  bool Watch(Clock::time_point now);
  void OnDying() override;
  void LeaveSpace() override;

  // For the task's own fiber.

  void Emit(wire::Event event);
  // Publishes a record in the agent's stead.
  void EmitRecord(std::string record);
  // Publishes a call's entry. Until Complete, it is the call at which the thread is stopped.
  void Enter(const RemoteCall& call, uint8_t flags);
  // Publishes the result, whose record is made, and lets the thread go on from the call.
  void Complete(const RemoteCall& call, wire::Result result);
  // Waits until every stream is verified up to now.
  void AwaitFollowers();
  uint32_t TakeTurn();
  // Makes a call that a signal may interrupt. Interruptions that the program must not see are not
  // returned.
  int64_t Execute(Call call);
  // The thread has executed a program.
  void OnNewProgram();
  // Returns the address of the handler's frame.
  uint64_t EnterHandler(const siginfo_t& info, uint64_t mask);
  void UpdateAttention();
  // Followers apply the patch in the next interlude, which the present event has to ask for.
  void Announce(wire::Patch patch) { patches_.push_back(std::move(patch)); }
  // Runs `use` with the variant's number for one of the monitor's files.
  void WithInjectedFile(int fd, const std::function<void(uint64_t)>& use);

 private:
  friend class PartialThread;

  // What the fiber waits for.
  enum class Activity : uint8_t { kMonitor, kProgram, kCall };

  void ConfigureSlot(Slot& slot) override;
  void Live();
  void OnCall(Call call);
  int OnSignal();
  void OnFault(siginfo_t info);
  // Completes an access to an external segment. If that faults, it replaces `info` and fails.
  bool OnSegmentFault(siginfo_t& info);
  void OnInterrupt();
  void SteerAgent(bool to_monitor);
  void ShortenTimeout(Call& call);
  int64_t ExecuteOnce(Call call);
  int64_t FinishTransfer(const Call& call, int64_t done);
  void FinishAgentTransfer();
  void Interlude();
  // Lets rdtsc trap or not, as the address space's clocks want it.
  void FollowClocks();
  bool SplitRecords(std::string& records, uint64_t& count);
  ThreadId stream() const;
  uint64_t NoteProgress();

  Leader& leader_;
  std::shared_ptr<LeaderSpace> notes_;
  DeferredSignals deferred_;
  std::unique_ptr<PartialThread> partial_;
  Activity activity_ = Activity::kMonitor;
  bool uses_hints_ = true;
  bool exiting_ = false;
  bool may_read_counter_ = false;
  const RemoteCall* call_ = nullptr;
  std::string entry_;
  std::vector<wire::Patch> patches_;

  // The ring: how far it is drained, how much of that the agent knows, and a sendfile's data.
  uint64_t drained_ = 0;
  uint64_t freed_ = 0;
  bool demanded_room_ = false;
  std::string file_data_;

  Clock::time_point last_event_ = Clock::now();
  absl::Duration cpu_time_;
  // When the present call's timeout ends, once the call has been restarted.
  std::optional<Clock::time_point> deadline_;

  // The turn in which the thread was last seen to keep others waiting, and since when.
  uint32_t contended_ticket_ = 0;
  std::optional<Clock::time_point> contended_since_;
  bool must_yield_ = false;
  // When and how long to look for a loop next.
  Clock::time_point next_probe_;
  uint32_t probe_steps_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_TASK_H_
