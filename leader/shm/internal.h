// Of a segment that --shm-internal names, each variant has its own copy. The processes that use one
// take turns, as those that share anonymous memory do.

#ifndef MVX_LEADER_SHM_INTERNAL_H_
#define MVX_LEADER_SHM_INTERNAL_H_

#include <memory>

#include "leader/shm/memory.h"

namespace mvx {

// The group of the segment's users, if it is another than the task's and has members; else null.
std::shared_ptr<TurnGroup> OtherGroup(LeaderTask& task, const LeaderSource& source);

// Adds the bytes at `address` that followers lack. What another mapping has brought is the
// variants' own by now, and may hold their pointers. Followers' copies begin as zeros, so those do
// not travel.
void Ship(LeaderTask& task, const MappedSegment& segment, uint64_t address,
          wire::ShmMapping& mapping);

// Moves the segment from its backing to its range, and tells followers what they need.
void AddInternalSegment(LeaderSegmentMemory& memory, MappedSegment segment,
                        wire::ShmMapping& mapping);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_INTERNAL_H_
