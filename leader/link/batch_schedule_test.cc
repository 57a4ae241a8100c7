#include "leader/link/batch_schedule.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using std::chrono::milliseconds;

const Clock::time_point kStart(std::chrono::hours(1));

class Intervals {
 public:
  explicit Intervals(bool calls_may_wait) : pace(calls_may_wait) { pace.Restart(0, now_); }

  // Returns the length of the next one.
  Clock::duration After(milliseconds elapsed, uint64_t size) {
    pace.Restart(size, now_ += elapsed);
    return Length();
  }
  Clock::duration Length() const { return pace.deadline() - now_; }

  Pace pace;

 private:
  Clock::time_point now_ = kStart;
};

TEST(Pace, IntervalsAreLongOnlyWhileTheProgramIsBusy) {
  Intervals intervals(true);
  EXPECT_EQ(intervals.After(milliseconds(4), 1000), milliseconds(4));
  intervals.pace.NoteCall();
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
  EXPECT_EQ(intervals.After(milliseconds(16), 80'000), milliseconds(16));
  EXPECT_FALSE(intervals.pace.dozes());
  EXPECT_EQ(intervals.After(milliseconds(16), 20'000), milliseconds(4));
}

TEST(Pace, BatchesThatLeaveEarlyCountTogether) {
  Intervals intervals(true);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(intervals.After(milliseconds(1), 5000), milliseconds(4));
  EXPECT_EQ(intervals.After(milliseconds(1), 5000), milliseconds(16));
}

TEST(Pace, ByDefaultNoCallWaitsLong) {
  Intervals intervals(false);
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
  EXPECT_TRUE(intervals.pace.dozes());
  intervals.pace.NoteCall();
  EXPECT_EQ(intervals.Length(), milliseconds(4));
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(4));
  EXPECT_FALSE(intervals.pace.dozes());
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
}

}  // namespace
}  // namespace mvx
