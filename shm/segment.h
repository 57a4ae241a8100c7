// Where a variant's external segments lie. Freestanding.
//
// The program sees each as a range that it cannot touch. The segment itself is mapped elsewhere,
// on the leader only.

#ifndef MVX_SHM_SEGMENT_H_
#define MVX_SHM_SEGMENT_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel/layout.h"

namespace mvx {

// Where the leader maps the segments themselves, and followers their shadows. No variant's program
// can have memory there.
inline constexpr Range kLeaderBackings = {kPinnedData.end, kLeaderData.start};
inline constexpr Range kShadowBackings = {kPinnedData.end, kLeaderData.start - kMaxDataShift};

// One mapping, or a part of one with a protection of its own.
struct Segment {
  Range range;
  // Where its first byte really is; 0 for a follower without shadows.
  uint64_t backing = 0;
  // As the program knows it.
  uint32_t protection = 0;
  // What is written to it is neither compared nor waited for.
  bool exempt = false;

  uint64_t BackingOf(uint64_t address) const { return backing + (address - range.start); }
  bool Allows(bool write) const { return protection & (write ? PROT_WRITE : PROT_READ); }
};

// The addresses around one that are all in the same segment, or all in none.
struct Stretch : Segment {
  bool shared = false;
};

// `segments` are in the order of their addresses.
template <typename Entry>
Stretch Locate(std::span<const Entry> segments, uint64_t address) {
  size_t low = 0;
  for (size_t high = segments.size(); low < high;) {
    const size_t middle = (low + high) / 2;
    if (segments[middle].range.end <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const bool last = low == segments.size();
  if (!last && segments[low].range.start <= address) return {segments[low], true};
  const Range gap = {low == 0 ? 0 : segments[low - 1].range.end,
                     last ? ~uint64_t{0} : segments[low].range.start};
  return {{gap}, false};
}

}  // namespace mvx

#endif  // MVX_SHM_SEGMENT_H_
