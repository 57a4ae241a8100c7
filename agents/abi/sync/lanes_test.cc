#include "agents/abi/sync/lanes.h"

#include <gtest/gtest.h>

#include <random>

namespace mvx {
namespace {

// How often a thread wakes until the clock has gone on by `ticks`. Zero if it sleeps past that.
int CountWakeUps(uint32_t now, uint32_t ticks) {
  const uint32_t time = now + ticks * SyncClock::kTick;
  int count = 0;
  for (uint32_t lane = Lanes::Towards(now, time);;) {
    now += SyncClock::kTick;
    const bool wakes = Lanes::WokenAt(now) & lane;
    count += wakes;
    if (now == time) return wakes ? count : 0;
    if (wakes) lane = Lanes::Towards(now, time);
  }
}

TEST(Lanes, AThreadThatIsNearlyNextWakesOnce) {
  for (uint32_t now = -100; now != 100; now += SyncClock::kTick) {
    for (uint32_t ticks = 1; ticks <= 16; ++ticks) EXPECT_EQ(CountWakeUps(now, ticks), 1);
  }
}

TEST(Lanes, AThreadThatIsFarBehindWakesSeldomAndInTime) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const uint32_t ticks = 1 + random() % 4096;
    // Every other wait passes a time with many zero bits, or the clock's wrap.
    const uint32_t start = round % 2 == 0 ? random() : (random() << (20 + round % 12)) - ticks;
    const int count = CountWakeUps(start & ~SyncClock::kLocked, ticks);
    EXPECT_GE(count, 1) << start << " " << ticks;
    EXPECT_LE(count, 10) << start << " " << ticks;
  }
}

}  // namespace
}  // namespace mvx
