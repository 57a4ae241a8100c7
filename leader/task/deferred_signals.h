// Asynchronous signals reach the leader at any instruction, and no follower could find that place.
// So one that has a handler is put off to the end of the thread's next call, which it interrupts if
// that would block. Meanwhile the kernel keeps the others that have handlers.

#ifndef MVX_LEADER_TASK_DEFERRED_SIGNALS_H_
#define MVX_LEADER_TASK_DEFERRED_SIGNALS_H_

#include <csignal>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "monitor/task/task.h"

namespace mvx {

class DeferredSignals {
 public:
  // `on_change` is called whenever deliverable() may have changed.
  DeferredSignals(Task& task, std::function<void()> on_change)
      : task_(task), on_change_(std::move(on_change)) {}

  // Decides on a signal that has stopped the thread. Returns it if it may take effect now, else 0.
  int Receive(const siginfo_t& info);
  // While the thread is stopped on its way out of an interrupted `call`.
  void set_interrupted_call(std::optional<uint64_t> number) { interrupted_call_ = number; }

  // Fetches the signals that the kernel would deliver before the thread's next instruction.
  void Collect(bool with_timers = true);
  bool deliverable() const;
  bool empty() const { return signals_.empty(); }
  // Whether the call at which the thread is stopped has to wait for a handler. It does so once in a
  // row, or a quick timer would keep it from ever running.
  bool ComesFirst();
  // Lets all that can be delivered take effect. `enter` gets those that have a handler, each with
  // the mask on its arrival.
  using HandlerEntry = std::function<void(const siginfo_t& info, uint64_t mask)>;
  void Deliver(const HandlerEntry& enter);
  // Lets a signal that kills do so, if it has waited too long for a call.
  void KillIfOverdue();

  // Call it when the thread's mask or its process's actions have changed.
  void Update();

 private:
  struct Signal {
    siginfo_t info;
    // The mask of the call, such as sigsuspend, that let it in.
    std::optional<uint64_t> mask;
    Clock::time_point arrived;
  };

  bool CanDeliver(const Signal& signal) const;
  void DeliverOne(const Signal& signal, const HandlerEntry& enter);

  Task& task_;
  const std::function<void()> on_change_;
  std::deque<Signal> signals_;
  std::optional<uint64_t> interrupted_call_;
  // The stack pointer of the last call that waited for a timer's handler.
  uint64_t preempted_at_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_DEFERRED_SIGNALS_H_
