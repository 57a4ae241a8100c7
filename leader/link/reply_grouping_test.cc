#include "leader/link/reply_grouping.h"

#include <chrono>

#include "gtest/gtest.h"

namespace mvx {

namespace {

using std::chrono::microseconds;

class ReplyGroupingTest : public testing::Test {
 protected:
  // Sends `replies` in batch 1, and has `meanwhile` more come before its verdict.
  void RoundTrip(int replies, int meanwhile) {
    awaited_ -= replies;
    EXPECT_TRUE(grouping_.complete());
    grouping_.OnSent(1, now_);
    awaited_ -= meanwhile;
    grouping_.Update(0, now_);
    EXPECT_FALSE(grouping_.complete());
    grouping_.Update(1, now_);
  }

  std::atomic<int32_t> awaited_ = 0;
  ReplyGrouping grouping_{awaited_};
  const Clock::time_point now_;
};

TEST_F(ReplyGroupingTest, LoneClientNeverWaits) {
  RoundTrip(1, 0);
  EXPECT_TRUE(grouping_.complete());
  EXPECT_EQ(grouping_.deadline(), std::nullopt);
}

TEST_F(ReplyGroupingTest, WaitsForTheClientsJustAnswered) {
  RoundTrip(4, 6);
  awaited_ -= 3;
  EXPECT_FALSE(grouping_.complete());
  --awaited_;
  EXPECT_TRUE(grouping_.complete());
}

TEST_F(ReplyGroupingTest, LargeGroupLeavesAtTheVerdict) {
  RoundTrip(50, 50);
  EXPECT_TRUE(grouping_.complete());
}

TEST_F(ReplyGroupingTest, GivesUpOnClientsWithinAMillisecond) {
  RoundTrip(1000, 0);
  grouping_.Update(1, now_ + microseconds(1000));
  EXPECT_TRUE(grouping_.complete());
  EXPECT_LE(awaited_, 0) << "agents ring again";
}

TEST_F(ReplyGroupingTest, GivesUpOnADistantFollowerWhateverTheVariantWrites) {
  grouping_.OnSent(1, now_);
  awaited_ = INT32_MAX;
  grouping_.Update(0, now_ + microseconds(1000));
  EXPECT_TRUE(grouping_.complete());
}

}  // namespace

}  // namespace mvx
