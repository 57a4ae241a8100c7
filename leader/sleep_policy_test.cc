#include "leader/sleep_policy.h"

#include <gtest/gtest.h>

#include <chrono>

namespace mvx {
namespace {

Clock::time_point At(int milliseconds) {
  return Clock::time_point(std::chrono::seconds(1) + std::chrono::milliseconds(milliseconds));
}

TEST(LullTest, WaitsUntilAProgramHasBeenQuiet) {
  Lull lull;
  EXPECT_FALSE(lull.AllowsSleep(At(0), At(3)));
  EXPECT_TRUE(lull.AllowsSleep(At(0), At(4)));
}

TEST(LullTest, SleepsAtOnceAfterALoneBurst) {
  Lull lull;
  lull.OnWake(At(0), At(100));
  EXPECT_TRUE(lull.AllowsSleep(At(104), At(104)));
  EXPECT_TRUE(lull.AllowsSleep(At(104), At(106)));
}

TEST(LullTest, WaitsAgainWhenTheProgramGoesOn) {
  Lull lull;
  lull.OnWake(At(0), At(100));
  EXPECT_TRUE(lull.AllowsSleep(At(104), At(104)));
  lull.OnWake(At(104), At(105));
  EXPECT_FALSE(lull.AllowsSleep(At(105), At(106)));
}

TEST(LullTest, TakesAShortSleepForNoSignOfAnIdleProgram) {
  Lull lull;
  lull.OnWake(At(0), At(8));
  EXPECT_FALSE(lull.AllowsSleep(At(12), At(12)));
}

}  // namespace
}  // namespace mvx
