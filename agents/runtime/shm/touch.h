// How the agent gets at segments.

#ifndef MVX_AGENTS_RUNTIME_SHM_TOUCH_H_
#define MVX_AGENTS_RUNTIME_SHM_TOUCH_H_

#include <cstddef>
#include <cstdint>

#include "agents/abi/shm/shared.h"
#include "kernel/marshal/plan.h"
#include "shm/access.h"

namespace mvx {

extern "C" {

// The linker script puts the table at SegmentTable::kOffset.
__attribute__((visibility("hidden"))) extern const SegmentTable segment_table;

// Makes the access on the memory at `real`, and sets its outcome. Monitors call it too, as no
// system call moves a word in one piece or changes it atomically.
void PerformAccess(Access* access, uint64_t real);
}

// Finds the stretch that `address` lies in. Returns false while the monitor changes the table.
bool LocateNow(uint64_t address, Stretch& stretch);

// Whether some of `range` lies in a segment, or that cannot be told just now.
inline bool MayBeShared(Range range) {
  Stretch first;
  return range.Overlaps(segment_table.bounds) &&
         (!LocateNow(range.start, first) || first.shared || first.range.end < range.end);
}

// Whether the call names an address in a segment, which makes it the monitor's.
inline bool NamesSegment(const Syscall& row, const Call& call, std::span<const Region> plan) {
  if (segment_table.bounds.end == 0) return false;
  for (const Region& region : plan) {
    if (MayBeShared(Span(region.address, region.size))) return true;
  }
  for (size_t i = 0; i < row.arg_count; ++i) {
    if (row.args[i].kind == Arg::kAddress && MayBeShared(Span(call.args[i], 1))) return true;
  }
  return false;
}

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_SHM_TOUCH_H_
