#ifndef MVX_FOLLOWER_TASK_TASK_H_
#define MVX_FOLLOWER_TASK_TASK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "follower/parallel/thread.h"
#include "follower/stream.h"
#include "follower/task/guards.h"
#include "follower/task/space.h"
#include "kernel/marshal/remote.h"
#include "monitor/bell.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

class Follower;
class Replica;

// One thread of a follower's variant.
class FollowerTask : public Task {
 public:
  // What the kernel would do when the thread ends, had it been told.
  struct ExitDuties {
    // The id that the program knows.
    int32_t tid = 0;
    uint64_t clear_tid = 0;
    uint64_t robust_list = 0;
  };

  FollowerTask(Follower& follower, ThreadId id, pid_t tid);
  ~FollowerTask() override;

  Follower& follower() const { return follower_; }
  Stream& stream() const { return stream_; }
  FollowerSpace& notes() const { return *notes_; }
  // Null unless the run is partial.
  Replica* replica() const { return replica_.get(); }
  ExitDuties& exit_duties() { return exit_duties_; }
  Guards& guards() { return guards_; }
  const DeadlockWatch& deadlock() const { return deadlock_; }
  bool in_program() const { return in_program_; }
  // Whether the monitor knows why the thread will die.
  bool doomed() const { return doomed_; }
  void Doom() { doomed_ = true; }

  // For the event loop.

  // Begins as the sandbox, which is about to execute the stub.
  void BeginFirst();
  // Begins as the child that `parent`'s call has just created.
  void BeginChild(FollowerTask& parent, const CloneRequest& request, ChildResources resources,
                  int32_t own_tid);
  // Steps in if the thread runs on although an event waits for it.
  void Watch(Clock::time_point now);
  // Does what the kernel does to the memory that outlives the leader's thread.
  void DoExitDuties();
  void LeaveSpace() override;

  // For the task's own fiber.

  // Waits until the stream is not empty.
  void AwaitEvent();
  // The next event, which the leader's monitor must have made, and of this kind.
  const wire::Event& Expect(wire::Event::KindCase kind);
  // Takes a `yield` or `turn` event, if one is next.
  bool FollowTurn();
  // The leader has sent what no leader would.
  [[noreturn]] void Reject(const std::string& what);

 private:
  friend class Replica;

  void ConfigureSlot(Slot& slot) override;
  void Live();
  void OnCall(const Call& call);
  uint8_t MatchEntry(const RemoteCall& call);
  void TakeResult(RemoteCall& call, uint8_t entry_flags);
  void OnFault(siginfo_t info);
  // Completes an access to an external segment. If that faults, it replaces `info` and fails.
  bool OnSegmentFault(siginfo_t& info);
  void OnInterrupt();
  void Interlude();
  void EnterHandler(const siginfo_t& info, uint64_t mask, uint64_t leaders_frame);

  Follower& follower_;
  Stream& stream_;
  std::shared_ptr<FollowerSpace> notes_;
  ExitDuties exit_duties_;
  Guards guards_;
  std::unique_ptr<Replica> replica_;
  DeadlockWatch deadlock_;
  bool doomed_ = false;
  bool in_program_ = false;

  // The stream's progress when it was last watched, since when it has been so, and the processor
  // time that the thread had used a little after that.
  uint64_t watched_progress_ = 0;
  Clock::time_point stalled_since_;
  std::optional<absl::Duration> stalled_cpu_;
  Clock::time_point next_watch_;
  bool overdue_ = false;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_TASK_H_
