#ifndef MVX_LEADER_SPACE_H_
#define MVX_LEADER_SPACE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernel/layout.h"
#include "leader/outputs/outbox.h"
#include "leader/patching/fast_clocks.h"
#include "leader/shm/registry.h"
#include "monitor/shm/memory.h"

namespace mvx {

// What the leader's monitor knows of one address space, and of the descriptors that go with it.
struct LeaderSpace {
  // The part that a fork copies.
  struct Inherited {
    Segments segments;
    SegmentSites segment_sites;
    FastClocks clocks;
    // It has, or had, writable memory that a fork shares.
    bool shares_memory = false;
    // What the program last asked for, where the monitor only remembers it.
    bool dumpable = true;
    // The parallel modes have found libc's functions.
    bool has_libc = false;
    Range interpreter;
    // Where the search for room for an image begins.
    uint64_t image_cursor = 0;
    // How often each `syscall` site has stopped in the monitor.
    absl::flat_hash_map<uint64_t, uint32_t> site_counts;
    // The mappings for trampolines, and what is free of them.
    std::vector<Range> trampolines;
    std::vector<Range> trampoline_room;
    std::set<int> epolls;
    // Descriptors that may have a twin, made by dup or fork. A stale entry costs one wait.
    std::set<int> twins;
  };

  Inherited inherited;
  std::map<int, std::unique_ptr<Outbox::Reference>> queues;
  std::vector<uint64_t> free_scratch;
  uint64_t scratch_used = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_SPACE_H_
