// Gives a follower's variant a stack canary and a pointer guard of its own.
//
// glibc takes both from AT_RANDOM just after it has set up its first thread. Other runtimes take
// seeds from there, which must be the leader's. So the bytes are exchanged when glibc's three calls
// show that it is about to read them, and put back at the call after.

#ifndef MVX_FOLLOWER_TASK_GUARDS_H_
#define MVX_FOLLOWER_TASK_GUARDS_H_

#include <array>
#include <cstdint>

#include "kernel/tracee.h"
#include "monitor/task/guard_steps.h"

namespace mvx {

class Guards {
 public:
  using Step = GuardStep;

  Guards() = default;
  // Goes on from another follower's step(), which must not be kExchanged, and address().
  Guards(Step step, uint64_t address) : step_(step), address_(address) {}
  Step step() const { return step_; }
  uint64_t address() const { return address_; }

  // A program has started, with AT_RANDOM at `address`.
  void Arm(uint64_t address) {
    address_ = address;
    step_ = Step::kSetFs;
  }

  // Call it at each call that stops in the monitor.
  void OnCall(Tracee& tracee, uint64_t number);

  // While they are, no call may bypass the monitor.
  bool exchanged() const { return step_ == Step::kExchanged; }

 private:
  Step step_ = Step::kDone;
  uint64_t address_ = 0;
  std::array<uint64_t, 2> leaders_ = {};
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_GUARDS_H_
