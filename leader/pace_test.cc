#include "leader/pace.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using std::chrono::milliseconds;

class PaceTest : public testing::Test {
 protected:
  PaceTest() { pace_.Restart(0, now_); }

  // Returns the length of the next interval.
  Clock::duration After(milliseconds elapsed, uint64_t size) {
    pace_.Restart(size, now_ += elapsed);
    return pace_.deadline() - now_;
  }

  Clock::time_point now_ = Clock::time_point(std::chrono::hours(1));
  Pace pace_;
};

TEST_F(PaceTest, IntervalsAreLongOnlyWhileTheProgramIsBusy) {
  EXPECT_EQ(After(milliseconds(4), 1000), milliseconds(4));
  EXPECT_EQ(After(milliseconds(4), 20'000), milliseconds(16));
  EXPECT_EQ(After(milliseconds(16), 80'000), milliseconds(16));
  EXPECT_EQ(After(milliseconds(16), 20'000), milliseconds(4));
}

TEST_F(PaceTest, BatchesThatLeaveEarlyCountTogether) {
  for (int i = 0; i < 3; ++i) EXPECT_EQ(After(milliseconds(1), 5000), milliseconds(4));
  EXPECT_EQ(After(milliseconds(1), 5000), milliseconds(16));
}

}  // namespace
}  // namespace mvx
