#ifndef MVX_MONITOR_TASK_THREAD_MODE_H_
#define MVX_MONITOR_TASK_THREAD_MODE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace mvx {

// How one thread is kept in order with those that share its memory: the choice of --threads.
//
// This class is the serial mode. A thread has the turn whenever it runs, so nothing else has to be
// ordered. monitor/parallel/thread.h has the parallel modes.
class ThreadMode {
 public:
  virtual ~ThreadMode() = default;

  // Whether other threads may be running the program while the monitor works on this one.
  virtual bool parallel() const { return false; }

  // The thread has a new slot, or is about to lose it.
  virtual void OnNewSlot() {}
  virtual void OnLeaveSpace() {}
  // The thread is the child of a call by `parent`, and has its slot.
  virtual void OnBirth(ThreadMode& /*parent*/, bool /*is_fork*/) {}
  // The thread has got memory that others may come to share.
  virtual void OnSharing() {}

  // The thread has stopped for an event, which needs the turn.
  virtual void EnterMonitor(bool /*at_call*/) {}
  // The thread is about to run the program again.
  virtual void LeaveMonitor() {}
  // A call's entry has been published, or verified.
  virtual void BeginCall(bool /*yields*/) {}
  // The thread is about to wait or end, and must not keep others from their clocks meanwhile.
  virtual void ReleaseClocks() {}
  // `frame` is the stack pointer of the signal's handler.
  virtual void EnterHandler(int /*signal*/, uint64_t /*frame*/) {}
  virtual void LeaveHandler(uint64_t /*frame*/) {}

  // What the mode knows besides the slot, for a thread that goes on in another follower.
  struct Memento {
    bool parallel = false;
    // A frame and a ClockSet for each section that a handler has interrupted.
    std::vector<uint64_t> interrupted;
  };
  virtual Memento Remember() const { return {}; }
  virtual void Recall(const Memento& /*memento*/) {}

  // On the leader: checks and counts the record of a sync op. False if no agent would write it.
  virtual bool TakeSyncRecord(std::string_view /*record*/) { return false; }
  // On the leader, for a thread that has been killed: waits until the clocks let the kernel abandon
  // its robust mutexes. The second says when that was, by the process's clock.
  virtual void AwaitTimeToDie() {}
  virtual std::optional<uint32_t> time_of_death() const { return std::nullopt; }
  // On a follower: the event loop looks for a deadlock, and interrupts the thread to report one.
  virtual void Watch(Clock::time_point /*now*/) {}
  virtual void OnInterrupt() {}
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_THREAD_MODE_H_
