// What trampolines hold for the agent and the monitors. Freestanding.

#ifndef MVX_AGENTS_ABI_SHM_SITES_H_
#define MVX_AGENTS_ABI_SHM_SITES_H_

#include <cstdint>

#include "agents/abi/offsets.h"
#include "proto/access.h"
#include "shm/modification.h"

namespace mvx {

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

#endif  // MVX_AGENTS_ABI_SHM_SITES_H_
