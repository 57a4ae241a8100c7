#ifndef MVX_LEADER_TASK_SCOPE_H_
#define MVX_LEADER_TASK_SCOPE_H_

#include <cstdint>
#include <optional>

#include "monitor/task/running_task.h"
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

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SCOPE_H_
