#include "leader/options.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

using testing::HasSubstr;

LeaderOptions Parse(const std::vector<std::string>& arguments) {
  LeaderOptions options;
  EXPECT_EQ(ParseLeaderOptions(arguments, options).status(), absl::OkStatus());
  return options;
}

std::string Complaint(const std::vector<std::string>& arguments) {
  LeaderOptions options;
  return std::string(ParseLeaderOptions(arguments, options).status().message());
}

TEST(LeaderOptionsTest, EmbedsAFollowerOnlyIfThereIsNoOther) {
  EXPECT_EQ(Parse({"true"}).connect.embedded.size(), 1);
  EXPECT_EQ(Parse({"--followers", "a,b", "true"}).connect.embedded.size(), 0);
}

TEST(LeaderOptionsTest, NeedsAllFollowersUnlessToldOtherwise) {
  EXPECT_EQ(Parse({"--followers=a,b", "--local-followers=1", "true"}).run.link.min_followers, 3);
  EXPECT_EQ(Parse({"--min-followers=0", "true"}).run.link.min_followers, 0);
}

TEST(LeaderOptionsTest, SetsUpTheRun) {
  const RunOptions run =
      Parse({"--policy=base", "--outputs=direct", "--diversity=none", "--on-divergence=alert",
             "--temporal-exemption=0.5", "--follower-timeout=2s", "--max-lag=64KiB",
             "--threads=serial", "--transport=auto", "true"})
          .run;
  EXPECT_EQ(run.policy, Level::kBase);
  EXPECT_EQ(run.outputs, Outputs::kDirect);
  EXPECT_TRUE(run.link.calls_may_wait);
  EXPECT_EQ(run.diversity, Diversity::kNone);
  EXPECT_EQ(run.link.on_divergence, OnDivergence::kAlert);
  EXPECT_EQ(run.temporal_exemption, 0.5);
  EXPECT_EQ(run.link.follower_timeout, absl::Seconds(2));
  EXPECT_EQ(run.link.max_lag, 64 << 10);
}

TEST(LeaderOptionsTest, NamesMistakes) {
  EXPECT_THAT(Complaint({}), HasSubstr("no program"));
  EXPECT_THAT(Complaint({"--policy", "sloppy", "true"}), HasSubstr("socket-rw"));
  EXPECT_THAT(Complaint({"--followers", "a:99999", "true"}), HasSubstr("99999"));
  EXPECT_THAT(Complaint({"--local-followers=0", "true"}), HasSubstr("ask for 0"));
  EXPECT_THAT(Complaint({"--min-followers=2", "true"}), HasSubstr("only 1"));
}

TEST(LeaderOptionsTest, KnowsWhereToReportAMistake) {
  LeaderOptions options;
  EXPECT_FALSE(ParseLeaderOptions({"--policy=sloppy", "--report", "r", "true"}, options).ok());
  EXPECT_EQ(options.report, "r");
}

}  // namespace
}  // namespace mvx
