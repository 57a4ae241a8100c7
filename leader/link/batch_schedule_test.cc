#include "leader/link/batch_schedule.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using std::chrono::milliseconds;

const Clock::time_point kStart(std::chrono::hours(1));

class Intervals {
 public:
  explicit Intervals(bool calls_may_wait) : schedule(calls_may_wait) { schedule.Restart(0, now_); }

  // Returns the length of the next one.
  Clock::duration After(milliseconds elapsed, uint64_t size) {
    schedule.Restart(size, now_ += elapsed);
    return Length();
  }
  Clock::duration Length() const { return schedule.deadline() - now_; }

  BatchSchedule schedule;

 private:
  Clock::time_point now_ = kStart;
};

TEST(BatchSchedule, IntervalsAreLongOnlyWhileTheProgramIsBusy) {
  Intervals intervals(true);
  EXPECT_EQ(intervals.After(milliseconds(4), 1000), milliseconds(4));
  intervals.schedule.NoteCall();
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
  EXPECT_EQ(intervals.After(milliseconds(16), 80'000), milliseconds(16));
  EXPECT_FALSE(intervals.schedule.dozes());
  EXPECT_EQ(intervals.After(milliseconds(16), 20'000), milliseconds(4));
}

TEST(BatchSchedule, BatchesThatLeaveEarlyCountTogether) {
  Intervals intervals(true);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(intervals.After(milliseconds(1), 5000), milliseconds(4));
  EXPECT_EQ(intervals.After(milliseconds(1), 5000), milliseconds(16));
}

TEST(BatchSchedule, ByDefaultNoCallWaitsLong) {
  Intervals intervals(false);
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
  EXPECT_TRUE(intervals.schedule.dozes());
  intervals.schedule.NoteCall();
  EXPECT_EQ(intervals.Length(), milliseconds(4));
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(4));
  EXPECT_FALSE(intervals.schedule.dozes());
  EXPECT_EQ(intervals.After(milliseconds(4), 20'000), milliseconds(16));
}

}  // namespace
}  // namespace mvx
