#ifndef MVX_MONITOR_TASK_THREAD_SIGNALS_H_
#define MVX_MONITOR_TASK_THREAD_SIGNALS_H_

#include <csignal>
#include <cstdint>

#include "kernel/marshal/remote.h"
#include "kernel/signals.h"

namespace mvx {

class Task;

// A thread's signal mask, and the way into its handlers. All of it runs on the task's fiber.
class ThreadSignals {
 public:
  explicit ThreadSignals(Task& task) : task_(task) {}

  // The mask as the program knows it.
  uint64_t mask() const { return mask_; }
  void SetMask(uint64_t mask);
  // Signals that the monitor keeps back besides, unknown to the program.
  void KeepBack(uint64_t signals);
  // Until ApplyMask, the signals that the program ignores do not interrupt the thread.
  void BlockIgnored();
  // The agent may change the mask while the thread runs.
  void BeforeRun();
  void AfterRun(Stop stop);
  // Gives the kernel the mask again, after the monitor has set another.
  void ApplyMask();

  // The program's calls. Each returns the result.
  int64_t ChangeMask(const RemoteCall& call);
  int64_t ChangeAction(const RemoteCall& call, bool with_output);
  void ReturnFromHandler();

  // A fault that is blocked or ignored resets its action and is unblocked. This undoes both, after
  // a fault that only mvx caused.
  void UndoTrap(int signal);

  // Stops the thread with a signal that can be exchanged for any other.
  void StopForSignal();
  // From such a stop, or from a fault's: brings the thread to the first instruction of the handler.
  // Returns false if there is no room for the frame.
  bool EnterHandler(const siginfo_t& info, uint64_t mask_on_arrival);
  // Moves the frame of the handler just entered down to `address`. Hosts with more registers make
  // larger frames, and all variants need the same stack pointer.
  bool MoveFrame(uint64_t address);

  // Gives the signal its default action, which kills the process.
  [[noreturn]] void Die(const siginfo_t& info);

  // Gives the kernel an action, and leaves the shadow alone.
  void InstallAction(int signal, const SignalAction& action);

 private:
  Task& task_;
  uint64_t mask_ = 0;
  uint64_t kept_back_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_THREAD_SIGNALS_H_
