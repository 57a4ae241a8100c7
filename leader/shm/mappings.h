// The leader's calls that change its address space, as far as named shared memory has a part.

#ifndef MVX_LEADER_SHM_MAPPINGS_H_
#define MVX_LEADER_SHM_MAPPINGS_H_

#include <cstdint>

#include "kernel/syscalls/table.h"
#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

// Makes any call that maps, remaps or changes memory, and returns its result. Those without a
// segment go on to mappings.h.
int64_t ChangeMemory(LeaderTask& task, const Call& call, wire::Result& result);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_MAPPINGS_H_
