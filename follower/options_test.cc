#include "follower/options.h"

#include <cstdlib>

#include "gtest/gtest.h"

namespace mvx {
namespace {

TEST(FollowerOptionsTest, Defaults) {
  setenv("HOME", "/home/me", 1);
  FollowerOptions options;
  ASSERT_TRUE(ParseFollowerOptions({}, options).ok());
  EXPECT_EQ(options.role, FollowerRole::kDaemon);
  EXPECT_EQ(options.listen.ToString(), ":7410");
  EXPECT_EQ(options.cache, "/home/me/.cache/mvx");
}

TEST(FollowerOptionsTest, RunProcessGetsTheDaemonsSettings) {
  FollowerOptions daemon;
  ASSERT_TRUE(ParseFollowerOptions(
                  {"--credentials", "a b", "--cache=c", "--cache-size=1MiB", "--verbose"}, daemon)
                  .ok());
  FollowerOptions run;
  ASSERT_TRUE(ParseFollowerOptions(RunProcessArguments(daemon), run).ok());
  EXPECT_EQ(run.role, FollowerRole::kRun);
  EXPECT_EQ(run.credentials, "a b");
  EXPECT_EQ(run.cache, "c");
  EXPECT_EQ(run.cache_size, 1 << 20);
  EXPECT_TRUE(run.verbose);
}

TEST(FollowerOptionsTest, RefusesAProgramAndZeroRuns) {
  FollowerOptions options;
  EXPECT_FALSE(ParseFollowerOptions({"redis-server"}, options).ok());
  EXPECT_FALSE(ParseFollowerOptions({"--max-runs=0"}, options).ok());
}

}  // namespace
}  // namespace mvx
