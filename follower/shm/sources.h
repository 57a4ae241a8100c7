// What a follower keeps for each segment, and how that gets into a snapshot.

#ifndef MVX_FOLLOWER_SHM_SOURCES_H_
#define MVX_FOLLOWER_SHM_SOURCES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "follower/task/shared_memory.h"
#include "monitor/shm/memory.h"

namespace mvx {

// The variant's own copy of an internal segment, or its shadow of an external one.
struct FollowerSource : SegmentSource {
  UniqueFd file;
  // For an internal segment, the turn that its users take.
  std::shared_ptr<TurnGroup> group;
};

// By the segment's number. Only processes that take turns can share a shadow, so each group of
// them has its own, under the group's number.
using FollowerSources = std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<FollowerSource>>;

// These implement FollowerSharedMemory::Save and Restore.
absl::Status SaveSegments(const FollowerSources& sources, std::span<SegmentState* const> spaces,
                          const SnapshotNames& names, snapshot::State& state);
absl::Status RestoreSegments(FollowerSources& sources, std::span<SegmentState* const> spaces,
                             const SnapshotThings& things, const snapshot::State& state);

}  // namespace mvx

#endif  // MVX_FOLLOWER_SHM_SOURCES_H_
