// Lets the leader's agent read clocks through the kernel's vDSO, without a system call.
//
// That code uses rdtsc, and the processor traps it for all of a thread's code or for none. So once
// an address space has read the clocks often, every rdtsc in its images is replaced by a trap, and
// its threads are allowed the instruction. Whatever may bring in other code ends that. A follower's
// rdtsc always traps, so one that was missed cannot go unnoticed.

#ifndef MVX_LEADER_PATCHING_FAST_CLOCKS_H_
#define MVX_LEADER_PATCHING_FAST_CLOCKS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernel/layout.h"
#include "kernel/memory_calls.h"
#include "kernel/proc.h"
#include "leader/patching/patcher.h"

namespace mvx {

// The state of one address space's clocks. A fork copies it.
class FastClocks {
 public:
  // Makes a thread stop in the monitor before it runs the program's code again.
  using Summon = void (*)(Task& thread);

  // After an exec: moves the kernel's vDSO and its data out of the program's way if the run is
  // `allowed` fast clocks, and else unmaps them.
  void TakeVdso(Task& task, std::span<const MapsEntry> parts, bool allowed, Summon summon);

  // The agent has made a call with `effect`. Returns whether Settle should be called soon.
  bool Count(Effect effect);
  // The same for a reading of the timestamp counter.
  bool CountCounter();
  bool due() const { return function_ != 0 && code_.empty() && readings_ >= threshold_; }
  // At a call, with the turn: patches the program if that is due. Returns what has to be announced
  // to the followers.
  std::optional<wire::Patch> Settle(Task& task, Trampolines& trampolines);

  // Before a call that changes the program's mappings, with the turn.
  void OnMemoryCall(Task& task, const MemoryCall& call);
  // Returns to system calls for the rest of the program's life.
  void GiveUp(Task& task);

  // For AgentPolicy::kernel_clock.
  uint64_t function() const { return code_.empty() ? 0 : function_; }

 private:
  // The search takes tens of milliseconds, which is what this many system calls do.
  static constexpr uint64_t kFirstThreshold = 20'000;

  bool Add(uint64_t readings);
  std::optional<wire::Patch> Patch(Task& task, Trampolines& trampolines);
  void Suspend(Task& task);
  void SummonThreads(Task& task) const;

  Summon summon_ = nullptr;
  // The kernel's clock_gettime, or zero if it cannot be used.
  uint64_t function_ = 0;
  uint64_t readings_ = 0;
  uint64_t threshold_ = kFirstThreshold;
  // All of the program's code, while none of it has an rdtsc. Else empty.
  std::vector<Range> code_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_FAST_CLOCKS_H_
