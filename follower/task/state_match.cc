#include "follower/task/state_match.h"

#include <bit>

namespace mvx {

namespace {

// glibc applies its guard to a pointer and then rotates it by this much, as in setjmp.
constexpr int kManglingRotation = 17;
// Its lists of free blocks hide each link under the link's own address, less this many bits.
constexpr int kLinkShift = 12;
constexpr int kMaxShift = 12;

}  // namespace

uint64_t StateMatch::Expected(uint64_t value, uint64_t at) const {
  if (value == leaders_.canary) return own_.canary;
  // A random number looks like a mangled address one time in 2^17.
  for (const int rotation : {kManglingRotation, 0}) {
    const uint64_t plain = std::rotr(value, rotation) ^ leaders_.pointer_guard;
    if (plain < kUserSpaceEnd && leaders_.pointer_guard >= kUserSpaceEnd)
      return std::rotl(Own(plain) ^ own_.pointer_guard, rotation);
  }
  // A link mostly leads to a block nearby.
  if (const uint64_t link = value ^ at >> kLinkShift;
      at != 0 && (link == 0 || (link ^ at) < kWindowSize / 64)) {
    return Own(link) ^ Own(at) >> kLinkShift;
  }
  return Own(value);
}

bool StateMatch::Matches(uint64_t leaders, uint64_t own, uint64_t at) const {
  if (own == leaders) return true;
  // Hashes, tagged pointers and the numbers of pages are addresses that have been shifted.
  for (const uint64_t address : {layout_.leader_window, kLeaderData.start}) {
    const auto distance = static_cast<int64_t>(Own(address) - address);
    for (int shift = 0; shift <= kMaxShift; ++shift) {
      const auto difference = static_cast<int64_t>(own - leaders);
      if (difference == distance >> shift || difference == distance << shift) return true;
    }
  }
  const uint64_t expected = Expected(leaders, at);
  // A shorter value may have overwritten a part of an address or a canary.
  for (uint64_t byte = 0xff; byte != 0; byte <<= 8) {
    const auto are = [&](uint64_t there, uint64_t here) {
      return ((leaders ^ there) & byte) == 0 && ((own ^ here) & byte) == 0;
    };
    if (!are(leaders, leaders) && !are(leaders, expected) && !are(leaders_.canary, own_.canary) &&
        !are(layout_.leader_window, layout_.own_window)) {
      return false;
    }
  }
  return true;
}

}  // namespace mvx
