// A follower's threads sleep on a clock by futex bits, so that a tick wakes only those that it
// concerns. Freestanding.
//
// Sixteen lanes take turns, for threads whose time is near. One that is far behind would wake in
// every round of those, so the other sixteen are for times that end in so many zero bits. It wakes
// at one such time for each digit of its distance, at most.

#ifndef MVX_AGENTS_ABI_SYNC_LANES_H_
#define MVX_AGENTS_ABI_SYNC_LANES_H_

#include <bit>
#include <cstdint>

#include "agents/abi/sync/state.h"

namespace mvx {

class Lanes {
 public:
  // The lanes to wake when the clock comes to `time`.
  static constexpr uint32_t WokenAt(uint32_t time) {
    return Near(time) | (time % kRound == 0 ? Far(std::countr_zero(time)) : 0);
  }

  // The lane to sleep on at `now`, on the way to `time`.
  static constexpr uint32_t Towards(uint32_t now, uint32_t time) {
    return time - now <= kRound ? Near(time) : Far(31 - std::countl_zero(now ^ time));
  }

 private:
  static constexpr int kEach = 16;
  static constexpr uint32_t kRound = kEach * SyncClock::kTick;

  static constexpr uint32_t Near(uint32_t time) {
    return uint32_t{1} << (time % kRound / SyncClock::kTick);
  }
  static constexpr uint32_t Far(int zeros) {
    const int lane = kEach + zeros - std::countr_zero(kRound);
    return uint32_t{1} << (lane < 31 ? lane : 31);
  }
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SYNC_LANES_H_
