// What the shared-memory agent and its monitor agree on. Freestanding.

#ifndef MVX_AGENTS_ABI_SHM_SHARED_H_
#define MVX_AGENTS_ABI_SHM_SHARED_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/segment.h"

namespace mvx {

// Where the ShmHeader lies in the agent's code. agent.ld says the same.
inline constexpr size_t kShmHeaderOffset = 128;

// Offsets from the start of the agent's code.
struct ShmHeader {
  // Calls PerformAccess and halts.
  uint32_t perform;
  // The only code that touches a segment. After a fault it goes on at `touch_end`.
  uint32_t touch_start;
  uint32_t touch_end;
  // Where trampolines enter: that of an instruction, and that of a bulk function.
  uint32_t access_entry;
  uint32_t bulk_entry;
};

// The external segments of an address space. The program can only read this, and a fork copies it.
struct SegmentTable {
  // The table's distance from the agent's code. Assembly code relies on this and on `bounds`.
  static constexpr uint64_t kOffset = uint64_t{2} << 20;
  static constexpr size_t kCapacity = 32000;

  // A range around all segments that there have ever been.
  Range bounds;
  // Odd while the monitor changes the rest.
  uint64_t version;
  uint64_t count;
  Segment segments[kCapacity];

  std::span<const Segment> all() const { return {segments, count < kCapacity ? count : kCapacity}; }
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SHM_SHARED_H_
