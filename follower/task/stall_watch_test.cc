#include "follower/task/stall_watch.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using std::chrono::milliseconds;

class StallWatchTest : public testing::Test {
 protected:
  void AddEvent(uint64_t leaders_cpu_ms, bool spin = false) {
    wire::Chunk chunk;
    chunk.set_cpu_ms(leaders_cpu_ms);
    chunk.mutable_event()->set_proceed(true);
    if (spin) chunk.mutable_event()->mutable_spin();
    stream_.Add(chunk, 1);
  }

  // Lets `ms` pass, of which the thread computes for `share`. Returns the number of interruptions.
  int Run(int ms, double share = 1, bool runs = true) {
    int interruptions = 0;
    for (int i = 0; i < ms; ++i) {
      now_ += milliseconds(1);
      cpu_ += absl::Milliseconds(share);
      interruptions += watch_.Look(stream_, runs, now_, [this] { return cpu_; }) ? 1 : 0;
    }
    return interruptions;
  }

  Stream stream_;
  StallWatch watch_;
  Clock::time_point now_;
  absl::Duration cpu_;
};

TEST_F(StallWatchTest, AllowsThreeSecondsAndTenTimesTheLeadersTime) {
  AddEvent(500);
  EXPECT_EQ(Run(8000), 0);
  EXPECT_FALSE(watch_.TakeOverdue(stream_));
  EXPECT_GT(Run(500), 0);
  EXPECT_TRUE(watch_.TakeOverdue(stream_));
}

TEST_F(StallWatchTest, BlamesNeitherAnIdleLeaderNorABusyHostNorTheMonitor) {
  EXPECT_EQ(Run(10'000), 0);
  AddEvent(0);
  EXPECT_EQ(Run(10'000, 1, false), 0);
  EXPECT_EQ(Run(10'000, 0.1), 0);
}

TEST_F(StallWatchTest, ForgivesAThreadThatArrivesJustInTime) {
  AddEvent(0);
  AddEvent(0);
  ASSERT_GT(Run(4000), 0);
  stream_.Pop();
  EXPECT_FALSE(watch_.TakeOverdue(stream_));
}

TEST_F(StallWatchTest, LooksForTheLeadersLoopAtOnceAndThenLessOften) {
  now_ += std::chrono::hours(1);
  AddEvent(0, true);
  EXPECT_EQ(Run(5), 4);
  EXPECT_LT(Run(1000), 40);
  EXPECT_FALSE(watch_.TakeOverdue(stream_));
}

}  // namespace
}  // namespace mvx
