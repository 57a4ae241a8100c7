// Decides which accesses to external segments go to the agent. Followers apply the leader's
// patches, which travel in the thread's next interlude.

#ifndef MVX_LEADER_SHM_PATCHING_H_
#define MVX_LEADER_SHM_PATCHING_H_

#include <cstdint>

namespace mvx {

class LeaderTask;

// Counts an access that the agent could have made. Patches its site when that begins to pay.
void PatchAccessIfHot(LeaderTask& task, uint64_t site);

// Whether the next such access would do that.
bool IsNearlyHot(LeaderTask& task, uint64_t site);

// The program has mapped an external segment. Patches the bulk functions and the sites in the
// profile, before any thread can have used them on it.
void PatchKnownAccesses(LeaderTask& task);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_PATCHING_H_
