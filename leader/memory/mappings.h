// The leader's calls that change its address space.
//
// The kernel places data, and followers repeat its choice. Only images are placed by the monitor,
// in the leader's own window.

#ifndef MVX_LEADER_MEMORY_MAPPINGS_H_
#define MVX_LEADER_MEMORY_MAPPINGS_H_

#include <cstdint>
#include <optional>

#include "kernel/syscalls/table.h"
#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

// Each returns the call's result.
int64_t MapMemory(LeaderTask& task, const Call& call, wire::Result& result);
int64_t RemapMemory(LeaderTask& task, const Call& call);
int64_t ChangeMapping(LeaderTask& task, const Call& call);

// A free address for an image of `size` bytes.
std::optional<uint64_t> PlaceImage(LeaderTask& task, uint64_t size);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_MAPPINGS_H_
