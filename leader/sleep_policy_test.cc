#include "leader/sleep_policy.h"

#include <gtest/gtest.h>

#include <chrono>

namespace mvx {
namespace {

Clock::time_point At(int milliseconds) {
  return Clock::time_point(std::chrono::seconds(1) + std::chrono::milliseconds(milliseconds));
}

TEST(SleepPolicyTest, WaitsUntilAProgramHasBeenQuiet) {
  SleepPolicy sleep_policy;
  EXPECT_FALSE(sleep_policy.AllowsSleep(At(0), At(3)));
  EXPECT_TRUE(sleep_policy.AllowsSleep(At(0), At(4)));
}

TEST(SleepPolicyTest, SleepsAtOnceAfterALoneBurst) {
  SleepPolicy sleep_policy;
  sleep_policy.OnWake(At(0), At(100));
  EXPECT_TRUE(sleep_policy.AllowsSleep(At(104), At(104)));
  EXPECT_TRUE(sleep_policy.AllowsSleep(At(104), At(106)));
}

TEST(SleepPolicyTest, WaitsAgainWhenTheProgramGoesOn) {
  SleepPolicy sleep_policy;
  sleep_policy.OnWake(At(0), At(100));
  EXPECT_TRUE(sleep_policy.AllowsSleep(At(104), At(104)));
  sleep_policy.OnWake(At(104), At(105));
  EXPECT_FALSE(sleep_policy.AllowsSleep(At(105), At(106)));
}

TEST(SleepPolicyTest, TakesAShortSleepForNoSignOfAnIdleProgram) {
  SleepPolicy sleep_policy;
  sleep_policy.OnWake(At(0), At(8));
  EXPECT_FALSE(sleep_policy.AllowsSleep(At(12), At(12)));
}

}  // namespace
}  // namespace mvx
