#ifndef MVX_LEADER_TASK_SPACE_H_
#define MVX_LEADER_TASK_SPACE_H_

#include "leader/memory/mappings.h"
#include "leader/parallel/instrumentation.h"
#include "leader/patching/fast_clocks.h"
#include "leader/patching/syscall_sites.h"
#include "monitor/task/shared_memory.h"

namespace mvx {

// What the leader's monitor knows of one address space, with a member for each part. A fork
// copies it.
struct LeaderSpace {
  bool has_segments() const { return segments.has_value(); }

  ProgramMemory memory;
  Trampolines trampolines;
  SyscallSites sites;
  FastClocks clocks;
  SyncCoverage sync;
  SegmentState segments;
  // What the program last asked for, where the monitor only remembers it.
  bool dumpable = true;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SPACE_H_
