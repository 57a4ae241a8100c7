// Lets the leader's agent read clocks through the kernel's vDSO, without a system call.
//
// That code uses rdtsc, and the processor traps it for all of a thread's code or for none. So once
// an address space has read the clocks often, every rdtsc in its images is replaced by a trap, and
// its threads are allowed the instruction. Whatever may bring in other code ends that. A follower's
// rdtsc always traps, so one that was missed cannot go unnoticed.

#ifndef MVX_LEADER_PATCHING_FAST_CLOCKS_H_
#define MVX_LEADER_PATCHING_FAST_CLOCKS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/layout.h"
#include "kernel/proc.h"
#include "kernel/syscalls/table.h"

namespace mvx {

class LeaderTask;

// One for each address space. A fork copies it.
class FastClocks {
 public:
  // After an exec: moves the kernel's vDSO and its data out of the program's way, or unmaps them.
  void TakeVdso(LeaderTask& task, std::span<const MapsEntry> parts);

  // The agent has made a call with `effect`. Returns whether Settle should be called soon.
  bool Count(Effect effect);
  bool due() const { return function_ != 0 && code_.empty() && readings_ >= threshold_; }
  // At a call, with the turn: patches the program if that is due.
  void Settle(LeaderTask& task);

  // Before a call that changes the program's mappings, with the turn.
  void OnMemoryCall(LeaderTask& task, const Call& call);
  // For good.
  void GiveUp(LeaderTask& task);

  // For AgentPolicy::kernel_clock.
  uint64_t function() const { return code_.empty() ? 0 : function_; }

 private:
  // The search takes tens of milliseconds, which is what this many system calls do.
  static constexpr uint64_t kFirstThreshold = 20'000;

  bool Patch(LeaderTask& task);
  void Suspend(LeaderTask& task);

  // Zero if it cannot be used.
  uint64_t function_ = 0;
  uint64_t readings_ = 0;
  uint64_t threshold_ = kFirstThreshold;
  // All of the program's code, while none of it has an rdtsc. Else empty.
  std::vector<Range> code_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_FAST_CLOCKS_H_
