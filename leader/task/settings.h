#ifndef MVX_LEADER_TASK_SETTINGS_H_
#define MVX_LEADER_TASK_SETTINGS_H_

#include <cstdint>

#include "agents/abi/shared.h"
#include "kernel/cpu.h"
#include "kernel/syscalls/policy.h"
#include "monitor/settings.h"

namespace mvx {

// What the options and the greeting of the followers have decided for every thread of a run.
struct RunSettings {
  bool uses_agent() const { return policy != Level::kLockstep; }
  // Whether anything of mvx's runs in the variant, if only the sync agent.
  bool uses_rings() const { return uses_agent() || parallel; }
  // Only threads that take turns can all be stopped from using rdtsc before new code appears.
  bool allows_fast_clocks() const { return uses_agent() && !parallel && whole; }
  // Whether the agent makes local calls, and reads the timestamp counter.
  bool takes_local_calls() const { return allows_fast_clocks() && has_revisions; }
  // Whether a thread can be pre-empted in any computation.
  bool has_meetings() const { return !parallel && whole && has_revisions; }
  bool AgentTakes(const Syscall& row) const {
    return SuitsAgent(row, policy) || (takes_local_calls() && IsLocal(row, policy));
  }
  SealedPolicy sealed() const {
    return {.secret = secret,
            .leads = true,
            .level = policy,
            .holds_outputs = holds_outputs,
            .is_partial = !whole,
            .exempts_files = exempts_files};
  }

  Level policy = Level::kLockstep;
  Diversity diversity = Diversity::kNone;
  bool holds_outputs = false;
  bool exempts_files = false;
  bool parallel = false;
  // Followers repeat all of the program, not only its gates.
  bool whole = true;
  // All processes that descend from one program share its turn, whatever they map.
  bool always_shares_memory = false;
  // How many bytes an agent may have in its ring.
  uint32_t ring_limit = 0;
  // What lets the agent's calls through the seccomp filter.
  uint32_t secret = 0;

  CpuModel cpu = {};
  bool faults_on_cpuid = false;
  // Of a long send, only as much is compared as the file may take.
  bool limits_sends = false;
  // Followers take the table's revised rows, local calls, loops whose rounds differ, and meetings.
  bool has_revisions = false;
  // How much larger a signal frame is on the host that has the largest.
  uint64_t frame_padding = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SETTINGS_H_
