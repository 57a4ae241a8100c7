#ifndef MVX_LEADER_SPACE_H_
#define MVX_LEADER_SPACE_H_

#include <map>
#include <memory>
#include <set>

#include "leader/memory/mappings.h"
#include "leader/memory/scratch.h"
#include "leader/outputs/outbox.h"
#include "leader/parallel/instrumentation.h"
#include "leader/patching/fast_clocks.h"
#include "leader/patching/syscall_sites.h"
#include "monitor/task/shared_memory.h"

namespace mvx {

// What the leader's monitor knows of one address space, and of the descriptors that go with it.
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
    std::set<int> epolls;
    // Descriptors that may have a twin, made by dup or fork. A stale entry costs one wait.
    std::set<int> twins;
  };

  bool has_segments() const { return inherited.segments.has_value(); }

  Inherited inherited;
  std::map<int, std::unique_ptr<Outbox::Reference>> queues;
  const std::shared_ptr<ScratchPool> scratch = std::make_shared<ScratchPool>();
};

}  // namespace mvx

#endif  // MVX_LEADER_SPACE_H_
