#ifndef MVX_LEADER_TASK_MEMORY_CALL_H_
#define MVX_LEADER_TASK_MEMORY_CALL_H_

#include <cstdint>

#include "leader/task/task.h"

namespace mvx {

struct MemoryCalls {
  // Makes a call that maps, remaps or changes memory, and returns its result. `result` gets what
  // followers need to repeat it.
  int64_t Make(LeaderTask& task, const MemoryCall& requested, wire::Result& result) const;

  const Mapper& mapper;
  Instrumenter& instrumenter;
  LeaderSharedMemory& shared_memory;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_MEMORY_CALL_H_
