#include "leader/restart/limit.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using std::chrono::minutes;

TEST(RestartLimitTest, CountsOnlyTheLastTenMinutes) {
  RestartLimit limit(2);
  const Clock::time_point start;
  EXPECT_TRUE(limit.Allows(start));
  EXPECT_TRUE(limit.Allows(start + minutes(6)));
  EXPECT_FALSE(limit.Allows(start + minutes(9)));
  EXPECT_TRUE(limit.Allows(start + minutes(10)));
  EXPECT_FALSE(limit.Allows(start + minutes(15)));
}

}  // namespace
}  // namespace mvx
