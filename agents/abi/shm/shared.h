// What the shared-memory agent, its trampolines and its monitor agree on. Freestanding.

#ifndef MVX_AGENTS_ABI_SHM_SHARED_H_
#define MVX_AGENTS_ABI_SHM_SHARED_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "agents/abi/offsets.h"
#include "proto/access.h"
#include "shm/modification.h"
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

// Describes one instruction's access. A copy of the instruction follows this struct. That copy runs
// on private memory, and faults into the monitor for whatever the agent declines.
struct SegmentSite {
  static constexpr uint32_t kMark = 0x7378'766d;  // "mvxs"

  // From the end of this struct: where the instruction came from, and where to go on once its
  // access is made.
  int32_t origin = 0;
  uint8_t done = 0;
  AccessKind kind = AccessKind::kRead;
  uint16_t size = 0;
  Modification modification;
  uint32_t mark = kMark;
};
static_assert(sizeof(SegmentSite) == MVX_SEGMENT_SITE_SIZE);

// Describes a bulk function, and is code too. The agent resumes at its start to leave the call to
// the monitor, at `leave` when the call is complete, and after its end if the memory is private.
struct BulkSite {
  static constexpr uint32_t kMark = 0x7876'6df4;  // hlt, and "mvx"

  uint32_t mark = kMark;
  // From the start of this struct: the function's own code.
  int32_t origin = 0;
  AccessOrigin function = AccessOrigin::kMemmove;
  uint8_t unused[3] = {};
  uint8_t leave[4] = {0x45, 0x31, 0xdb, 0xc3};  // xor %r11d, %r11d; ret
};
static_assert(sizeof(BulkSite) == MVX_BULK_SITE_SIZE);

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SHM_SHARED_H_
