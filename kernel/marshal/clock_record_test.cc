#include "kernel/marshal/clock_record.h"

#include <gtest/gtest.h>

#include "kernel/marshal/text.h"

namespace mvx {
namespace {

std::optional<uint64_t> QuestionOf(const Call& call) { return ClockRecord::QuestionOf(call, {}); }

TEST(ClockRecord, KeepsTheCallAndTheTime) {
  const timespec time = {(time_t{1} << 34) - 1, 999'999'999};
  ASSERT_TRUE(ClockRecord::Holds(time));
  const ClockRecord record(QuestionOf({SYS_clock_gettime, {7, 0x7ffd'0000'1230}}).value_or(0),
                           time);
  EXPECT_EQ(record.time().tv_sec, time.tv_sec);
  EXPECT_EQ(record.time().tv_nsec, time.tv_nsec);
  EXPECT_EQ(FormatRecord({reinterpret_cast<const char*>(&record), sizeof record}),
            "clock_gettime(7, 0x7ffd00001230)");
}

TEST(ClockRecord, EveryArgumentCounts) {
  const auto usual = QuestionOf({SYS_clock_gettime, {0, 0x1000}});
  EXPECT_NE(usual, QuestionOf({SYS_clock_gettime, {1, 0x1000}}));
  EXPECT_NE(usual, QuestionOf({SYS_clock_gettime, {0, 0x1008}}));
  EXPECT_NE(usual, QuestionOf({SYS_gettimeofday, {0x1000}}));
}

TEST(ClockRecord, LeavesWhatDoesNotFit) {
  EXPECT_FALSE(QuestionOf({SYS_gettimeofday, {0x1000, 0x2000}}));
  EXPECT_FALSE(QuestionOf({SYS_clock_gettime, {0xff, 0x1000}}));
  EXPECT_FALSE(QuestionOf({SYS_clock_gettime, {0, uint64_t{1} << 56}}));
  EXPECT_FALSE(QuestionOf({SYS_clock_getres, {0, 0x1000}}));
  EXPECT_FALSE(ClockRecord::Holds({-1, 0}));
}

}  // namespace
}  // namespace mvx
