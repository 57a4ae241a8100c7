// Where things lie in a variant's address space, and how addresses translate between variants.
// Freestanding: the agent uses it too.

#ifndef MVX_KERNEL_LAYOUT_H_
#define MVX_KERNEL_LAYOUT_H_

#include <cstdint>

namespace mvx {

inline constexpr uint64_t kPageSize = 4096;

constexpr uint64_t PageDown(uint64_t address) { return address & ~(kPageSize - 1); }
constexpr uint64_t PageUp(uint64_t address) { return PageDown(address + kPageSize - 1); }

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;

  constexpr uint64_t size() const { return end - start; }
  constexpr bool Contains(uint64_t address) const { return address - start < end - start; }
  constexpr bool Overlaps(Range other) const { return start < other.end && other.start < end; }
};

// `size` bytes from `start`, cut off at the end of the address space.
constexpr Range Span(uint64_t start, uint64_t size) {
  return {start, size > ~start ? ~uint64_t{0} : start + size};
}

// Unless images slide, variants' addresses differ by multiples of this, so that alignment and most
// address hashing agree.
inline constexpr uint64_t kWindowSize = uint64_t{1} << 36;
// A window that slides does so by a multiple of this, which keeps any alignment that an image asks
// for in practice.
inline constexpr uint64_t kImageAlignment = uint64_t{2} << 20;

// Each variant's code lies in one window of this range, which the kernel never uses unasked.
inline constexpr Range kCodeWindows = {0x3000'0000'0000, 0x4f00'0000'0000};
// Mappings that hold thread-local storage go here when the data moves, and so stay put.
inline constexpr Range kPinnedData = {0x4f00'0000'0000, 0x5000'0000'0000};
// The modules of --pin lie in the upper part of that.
inline constexpr Range kPinnedImages = {0x4fc0'0000'0000, kPinnedData.end};
// Where the kernel puts the leader's heap, stack and mappings.
inline constexpr Range kLeaderData = {0x5500'0000'0000, 0x8000'0000'0000};
// How far down a follower's data may move.
inline constexpr uint64_t kMaxDataShift = 64 * kWindowSize;
// Where the data of any variant can lie.
inline constexpr Range kAllData = {kLeaderData.start - kMaxDataShift, kLeaderData.end};
inline constexpr uint64_t kUserSpaceEnd = 0x7fff'ffff'f000;

// An address as the leader has it. Records and events carry only these, and a plain number is an
// address in the variant at hand. On the leader the two are equal, so a missing translation would
// not show there: the type makes each step between them explicit.
enum class LeaderAddress : uint64_t {};
constexpr uint64_t OnWire(LeaderAddress address) { return static_cast<uint64_t>(address); }

// One variant's place.
struct Layout {
  uint64_t leader_window = 0;
  uint64_t own_window = 0;
  uint64_t data_shift = 0;
  // How much further the plain images lie than the window says: less than kImageAlignment.
  uint64_t page_slide = 0;

  // The lower half of a window holds images, and the upper half all that is mvx's own.
  constexpr Range images() const { return Span(own_window, kWindowSize / 2); }
  constexpr Range reserved() const { return Span(own_window + kWindowSize / 2, kWindowSize / 2); }
  // The two parts of images(). The second keeps its alignment, and is used only if images slide.
  constexpr Range plain_images() const { return Span(own_window, kPlainSize - kImageAlignment); }
  constexpr Range aligned_images() const { return {own_window + kPlainSize, images().end}; }

  // Both directions are one-to-one, so a leader's address that turns up in a follower, as a
  // payload's would, never compares equal to itself.
  constexpr LeaderAddress ToLeader(uint64_t own) const {
    return LeaderAddress{Rotate(SwapWindows(own, own_window, kPlainSize - page_slide), data_shift)};
  }
  constexpr uint64_t FromLeader(LeaderAddress leaders) const {
    return Rotate(SwapWindows(OnWire(leaders), leader_window, page_slide),
                  kAllData.size() - data_shift);
  }

 private:
  static constexpr uint64_t kPlainSize = kWindowSize / 16 * 7;

  // The plain images of the window `from` also move up by `slide`, and wrap around.
  constexpr uint64_t SwapWindows(uint64_t address, uint64_t from, uint64_t slide) const {
    const uint64_t to = from ^ own_window ^ leader_window;
    if (const uint64_t offset = address - from; offset < kWindowSize)
      return to + (offset < kPlainSize ? (offset + slide) % kPlainSize : offset);
    return address - to < kWindowSize ? from + (address - to) : address;
  }
  static constexpr uint64_t Rotate(uint64_t address, uint64_t by) {
    if (!kAllData.Contains(address)) return address;
    return address + by < kAllData.end ? address + by : address + by - kAllData.size();
  }
};

}  // namespace mvx

#endif  // MVX_KERNEL_LAYOUT_H_
