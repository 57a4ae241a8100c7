// The random choices of one run.

#ifndef MVX_LEADER_LAUNCH_PLACEMENT_H_
#define MVX_LEADER_LAUNCH_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/layout.h"
#include "leader/run_options.h"
#include "proto/wire.pb.h"

namespace mvx {

// Each needs a window of its own, and room for another if that slides.
inline constexpr size_t kMaxPlacedFollowers = kCodeWindows.size() / kWindowSize / 2 - 1;

struct Placement {
  Layout layout;
  uint64_t agent_offset = 0;
  // Where the search for room for thread-local storage begins. Empty unless followers' data moves.
  std::optional<uint64_t> pinned_cursor;
  // What lets the agent's calls through the seccomp filter.
  uint32_t secret = 0;
  // One for each follower.
  std::vector<wire::Hello> hellos;
};

Placement ChoosePlacement(const RunOptions& options, size_t followers);

}  // namespace mvx

#endif  // MVX_LEADER_LAUNCH_PLACEMENT_H_
