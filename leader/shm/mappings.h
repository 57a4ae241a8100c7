// The leader's calls that map, move or change segments.

#ifndef MVX_LEADER_SHM_MAPPINGS_H_
#define MVX_LEADER_SHM_MAPPINGS_H_

#include <cstdint>
#include <optional>

#include "leader/shm/memory.h"
#include "proto/wire.pb.h"

namespace mvx {

// These are LeaderSharedMemory's TryMemoryCall and AfterMemoryCall.
std::optional<int64_t> TrySegmentCall(LeaderTask& task, SegmentRegistry& registry,
                                      const MemoryCall& call, wire::Result& result);
void UpdateSegments(LeaderSegmentMemory& memory, const MemoryCall& call, uint64_t value,
                    wire::Result& result);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_MAPPINGS_H_
