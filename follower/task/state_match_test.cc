#include "follower/task/state_match.h"

#include <gtest/gtest.h>

#include <bit>

namespace mvx {
namespace {

constexpr Layout kFollower = {.leader_window = 0x3200'0000'0000,
                              .own_window = 0x4570'0000'0000,
                              .data_shift = 3 * kWindowSize};
constexpr GuardValues kLeaders = {0x1122'3344'5566'7700, 0x8f1e'2d3c'4b5a'6978};
constexpr GuardValues kOwn = {0xa1b2'c3d4'e5f6'0700, 0x9a8b'7c6d'5e4f'3021};
constexpr uint64_t kCode = kFollower.leader_window + 0x12'3450;
constexpr uint64_t kData = 0x7f12'3456'7890;

constexpr uint64_t Own(uint64_t address) { return kFollower.FromLeader(LeaderAddress(address)); }

bool Matches(uint64_t leaders, uint64_t own) {
  return StateMatch(kFollower, kLeaders, kOwn).Matches(leaders, own, kData);
}

TEST(StateMatchTest, AddressesAndGuardsMatchTheirCounterparts) {
  EXPECT_TRUE(Matches(kCode, Own(kCode)));
  EXPECT_TRUE(Matches(kData, Own(kData)));
  EXPECT_TRUE(Matches(kData >> 4, Own(kData) >> 4));
  EXPECT_TRUE(Matches(kLeaders.canary, kOwn.canary));
  EXPECT_TRUE(Matches(std::rotl(kCode ^ kLeaders.pointer_guard, 17),
                      std::rotl(Own(kCode) ^ kOwn.pointer_guard, 17)));
  EXPECT_TRUE(Matches((kData + 64) ^ kData >> 12, Own(kData + 64) ^ Own(kData) >> 12));
}

TEST(StateMatchTest, NumberThatHasOverwrittenHalfACanaryCounts) {
  const auto over = [](uint64_t canary, uint32_t number) { return canary >> 32 << 32 | number; };
  EXPECT_TRUE(Matches(over(kLeaders.canary, 5), over(kOwn.canary, 5)));
  EXPECT_FALSE(Matches(over(kLeaders.canary, 5), over(kOwn.canary, 6)));
}

TEST(StateMatchTest, AnotherRoundDoesNotMatch) {
  EXPECT_FALSE(Matches(1'000'000, 999'999));
  EXPECT_FALSE(Matches(kData, Own(kData) + 8));
  EXPECT_FALSE(Matches(0x1234'5678'9abc'def0, 0x0fed'cba9'8765'4321));
}

}  // namespace
}  // namespace mvx
