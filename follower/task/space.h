#ifndef MVX_FOLLOWER_TASK_SPACE_H_
#define MVX_FOLLOWER_TASK_SPACE_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "kernel/fd_injector.h"
#include "monitor/task/shared_memory.h"

namespace mvx {

// What a follower's monitor knows of one address space.
struct FollowerSpace {
  bool has_segments() const { return segments.has_value(); }
  // The state of a fork's child.
  FollowerSpace Fork() const { return {segments, heap_end, cookies}; }

  SegmentState segments;
  uint64_t heap_end = 0;
  // The variant's own epoll cookies, by the leader's, where translation does not give them.
  absl::flat_hash_map<uint64_t, uint64_t> cookies;

  // The variant has no descriptors of the program's, so these stay open from one mapping to the
  // next: the injector's socket, and the file with this hash.
  std::optional<FdInjector> injector = std::nullopt;
  std::string injected_hash = {};
  uint64_t injected = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_SPACE_H_
