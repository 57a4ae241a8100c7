// The life of a thread, which is the same loop in both monitors. The leader publishes an event at
// each stop, and a follower checks that its thread stops for the same one. docs/architecture.md has
// the grammar of those events.

#ifndef MVX_MONITOR_TASK_RUNNING_TASK_H_
#define MVX_MONITOR_TASK_RUNNING_TASK_H_

#include <csignal>
#include <cstdint>

#include "monitor/patching/instructions.h"
#include "monitor/task/shared_memory.h"
#include "monitor/task/task.h"

namespace mvx {

// What the monitor has to do next for a thread.
enum class Phase : uint8_t {
  kProgram,    // Let it run until it stops.
  kCall,       // Handle the system call at which it has stopped.
  kFault,      // Handle its fault, which may be a trap of mvx's own.
  kInterlude,  // Apply patches, pass on the turn and enter signal handlers.
};

// Where a thread is in that loop.
struct Position {
  Phase phase = Phase::kProgram;
  Call call;
  siginfo_t fault = {};
  // The signal to pass on when the program is resumed, or 0.
  int signal = 0;
};

// Which parts of a thread's work the followers repeat. This class stands for all of it, and so has
// nothing to do. The folders named partial/ narrow it to gates.
class ExecutionScope {
 public:
  virtual ~ExecutionScope() = default;

  // The thread is about to run the program, with `signal`. Returns kProgram if it may.
  virtual Phase BeforeResume(int /*signal*/) { return Phase::kProgram; }
  // Returns whether it has dealt with the stop.
  virtual bool OnStop(Stop /*stop*/) { return false; }
};

class RunningTask : public Task {
 public:
  using Task::Task;

  // Whether the fiber waits for the program to stop.
  bool in_program() const { return in_program_; }

 protected:
  [[noreturn]] void Live();

  virtual ExecutionScope& scope() const = 0;
  // The thread is between two steps of its loop, so no local variable holds any of its state.
  virtual void BetweenSteps() {}
  // Moves records between the agent's ring and the stream. The thread is about to run, or has run.
  virtual void SyncRing(bool resuming) = 0;

  // Each of these handles a stop or a phase, and returns the next phase.
  virtual Phase OnCall(const Call& call) = 0;
  virtual Phase OnInterrupt() = 0;
  virtual Phase OnInstruction(TrappedInstruction instruction) = 0;
  virtual Phase OnFault(const siginfo_t& fault) = 0;
  virtual Phase Interlude() = 0;
  // Passes a fault on to shared memory, if the address space has segments.
  virtual SegmentFault OnSegmentFault(siginfo_t& fault) = 0;
  // For a signal that is no fault. Returns the one to pass on, or 0.
  virtual int OnSignal(const siginfo_t& /*info*/) { return 0; }

  Position position_;
  bool in_program_ = false;

 private:
  Phase RunProgram();
  Phase HandleFault();
};

constexpr Phase InterludeIf(bool follows) { return follows ? Phase::kInterlude : Phase::kProgram; }

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_RUNNING_TASK_H_
