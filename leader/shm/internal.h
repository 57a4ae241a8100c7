// Segments that --shm-internal names. Each variant has its own copy, and the processes that use one
// take turns, as those that share anonymous memory do.

#ifndef MVX_LEADER_SHM_INTERNAL_H_
#define MVX_LEADER_SHM_INTERNAL_H_

#include "leader/shm/memory.h"
#include "proto/shm.pb.h"
#include "shm/segment_map.h"

namespace mvx {

// Whether the task's process takes turns with the segment's users, or can begin to.
bool CanJoinUsers(LeaderTask& task, const LeaderSource& source);

// Moves the segment from its backing to its range, and tells followers what they need.
void AddInternalSegment(LeaderSegmentMemory& memory, MappedSegment segment,
                        wire::ShmMapping& mapping);

// The same for one that mremap has moved to its range already.
void MoveInternalSegment(LeaderSegmentMemory& memory, const MappedSegment& segment,
                         wire::ShmMapping& mapping);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_INTERNAL_H_
