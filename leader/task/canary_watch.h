#ifndef MVX_LEADER_TASK_CANARY_WATCH_H_
#define MVX_LEADER_TASK_CANARY_WATCH_H_

#include <cstdint>

#include "kernel/tracee.h"
#include "leader/report/ledger.h"
#include "monitor/task/guard_steps.h"

namespace mvx {

// Tells the operator if a program takes its stack canary in a way that followers do not recognise,
// so that all variants have the same.
class CanaryWatch {
 public:
  // A program has started, with these first eight bytes at AT_RANDOM.
  void Arm(uint64_t seed) {
    constexpr int kLongestStart = 512;
    seed_ = seed;
    step_ = GuardStep::kSetFs;
    calls_left_ = kLongestStart;
  }
  // Call it at each call that stops in the monitor.
  void OnCall(Tracee& tracee, uint64_t number, RunLedger& ledger);

 private:
  uint64_t seed_ = 0;
  GuardStep step_ = GuardStep::kDone;
  int calls_left_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_CANARY_WATCH_H_
