#ifndef MVX_LEADER_TASK_MEMORY_CALL_H_
#define MVX_LEADER_TASK_MEMORY_CALL_H_

#include <cstdint>

#include "kernel/memory_calls.h"
#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

// Makes a call that maps, remaps or changes memory, and returns its result. `result` gets what
// followers need to repeat it.
int64_t HandleMemoryCall(LeaderTask& task, const MemoryCall& requested, wire::Result& result);

}  // namespace mvx

#endif  // MVX_LEADER_TASK_MEMORY_CALL_H_
