// Decides which accesses to external segments go to the agent. Followers apply the leader's
// patches, which travel in the thread's next interlude.

#ifndef MVX_LEADER_SHM_PATCHING_H_
#define MVX_LEADER_SHM_PATCHING_H_

#include <cstdint>

#include "leader/shm/memory.h"

namespace mvx {

// Counts an access that the agent could have made. Patches its site when that begins to pay.
void PatchAccessIfHot(LeaderSegmentMemory& memory, uint64_t site);

// Whether the next such access would do that.
bool IsNearlyHot(const SegmentSites& sites, uint64_t site);

// The program has mapped an external segment. Patches the bulk functions and the sites in the
// profile, before any thread can have used them on it.
void PatchKnownAccesses(LeaderSegmentMemory& memory);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_PATCHING_H_
