// A follower's calls that change its address space, as far as named shared memory has a part.

#ifndef MVX_FOLLOWER_SHM_MAPPINGS_H_
#define MVX_FOLLOWER_SHM_MAPPINGS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "base/unique_fd.h"
#include "kernel/marshal/remote.h"
#include "monitor/memory/address_space.h"
#include "proto/wire.pb.h"
#include "shm/segment_map.h"

namespace mvx {

class FollowerTask;

// The variant's own copy of an internal segment, or its shadow of an external one.
struct FollowerSource : SegmentSource {
  UniqueFd file;
  // Internal: the turn that its users take.
  std::shared_ptr<TurnGroup> group;
};

// By the segment's number. Only processes that take turns can share a shadow, so each group of them
// has its own, under the group's number.
using FollowerSources = std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<FollowerSource>>;

// As MirrorCall, which it uses for all that concerns no segment.
std::optional<int64_t> MirrorWithSegments(FollowerTask& task, const RemoteCall& call, int64_t value,
                                          const wire::Result& result);

}  // namespace mvx

#endif  // MVX_FOLLOWER_SHM_MAPPINGS_H_
