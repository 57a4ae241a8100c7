#include "leader/link/reply_grouping.h"

#include <chrono>

#include "gtest/gtest.h"

namespace mvx {

namespace {

using std::chrono::microseconds;

class GatheringTest : public testing::Test {
 protected:
  // Sends `replies` in batch 1, and has `meanwhile` more come before its verdict.
  void RoundTrip(int replies, int meanwhile) {
    awaited_ -= replies;
    EXPECT_TRUE(gathering_.complete());
    gathering_.OnSent(1, now_);
    awaited_ -= meanwhile;
    gathering_.Update(0, now_);
    EXPECT_FALSE(gathering_.complete());
    gathering_.Update(1, now_);
  }

  std::atomic<int32_t> awaited_ = 0;
  Gathering gathering_{awaited_};
  const Clock::time_point now_;
};

TEST_F(GatheringTest, LoneClientNeverWaits) {
  RoundTrip(1, 0);
  EXPECT_TRUE(gathering_.complete());
  EXPECT_EQ(gathering_.deadline(), std::nullopt);
}

TEST_F(GatheringTest, WaitsForTheClientsJustAnswered) {
  RoundTrip(4, 6);
  awaited_ -= 3;
  EXPECT_FALSE(gathering_.complete());
  --awaited_;
  EXPECT_TRUE(gathering_.complete());
}

TEST_F(GatheringTest, LargeGroupLeavesAtTheVerdict) {
  RoundTrip(50, 50);
  EXPECT_TRUE(gathering_.complete());
}

TEST_F(GatheringTest, GivesUpOnClientsWithinAMillisecond) {
  RoundTrip(1000, 0);
  gathering_.Update(1, now_ + microseconds(1000));
  EXPECT_TRUE(gathering_.complete());
  EXPECT_LE(awaited_, 0) << "agents ring again";
}

TEST_F(GatheringTest, GivesUpOnADistantFollowerWhateverTheVariantWrites) {
  gathering_.OnSent(1, now_);
  awaited_ = INT32_MAX;
  gathering_.Update(0, now_ + microseconds(1000));
  EXPECT_TRUE(gathering_.complete());
}

}  // namespace

}  // namespace mvx
