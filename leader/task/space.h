#ifndef MVX_LEADER_TASK_SPACE_H_
#define MVX_LEADER_TASK_SPACE_H_

#include <memory>

#include "leader/memory/mappings.h"
#include "leader/memory/scratch.h"
#include "leader/parallel/instrumentation.h"
#include "leader/patching/fast_clocks.h"
#include "leader/patching/syscall_sites.h"
#include "monitor/task/shared_memory.h"

namespace mvx {

// What the leader's monitor knows of one address space.
struct LeaderSpace {
  // The part that a fork copies.
  struct Inherited {
    ProgramMemory memory;
    Trampolines trampolines;
    SyscallSites sites;
    FastClocks clocks;
    SyncCoverage sync;
    SegmentState segments;
    // What the program last asked for, where the monitor only remembers it.
    bool dumpable = true;
  };

  bool has_segments() const { return inherited.segments.has_value(); }

  Inherited inherited;
  const std::shared_ptr<ScratchPool> scratch = std::make_shared<ScratchPool>();
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SPACE_H_
