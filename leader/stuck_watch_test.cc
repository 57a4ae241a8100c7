#include "leader/stuck_watch.h"

#include <gtest/gtest.h>

#include <chrono>

namespace mvx {
namespace {

class StuckWatchTest : public testing::Test {
 protected:
  // Whether the run may go on.
  bool After(int seconds, const StuckWatch::Progress& progress) {
    now_ += std::chrono::seconds(seconds);
    return watch_.Look(progress, now_).ok();
  }
  bool IsStuck() const { return !stats_.Read().stuck().empty(); }

  RunStats stats_;
  RunLedger ledger_{&stats_};
  StuckWatch watch_{ledger_};
  Clock::time_point now_ = Clock::now();
};

TEST_F(StuckWatchTest, IdleRunIsNotStuck) {
  EXPECT_TRUE(After(1, {"", 4, 5, 1}) && After(600, {"", 4, 6, 1}) && After(1, {"", 4, 6, 1}));
  EXPECT_FALSE(IsStuck());
}

TEST_F(StuckWatchTest, MissingVerdictCountsUntilOneComes) {
  EXPECT_TRUE(After(1, {"", 4, 9, 0}) && After(61, {"", 4, 9, 0}));
  EXPECT_TRUE(IsStuck());
  EXPECT_TRUE(After(1, {"", 5, 9, 0}));
  EXPECT_FALSE(IsStuck());
}

TEST_F(StuckWatchTest, OnlyARecentRequestEndsTheRun) {
  EXPECT_TRUE(After(1, {"", 4, 5, 1}) && After(600, {"a loop", 4, 5, 1}));
  EXPECT_TRUE(After(1, {"a loop", 4, 5, 2}));
  EXPECT_FALSE(After(3, {"a loop", 4, 5, 2}));
}

}  // namespace
}  // namespace mvx
