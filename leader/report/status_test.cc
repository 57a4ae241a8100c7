#include "leader/report/status.h"

#include <memory>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

using testing::HasSubstr;
using testing::Not;

// Follower "a" checks throughout, and each test plays the link for "b".
class LeaderStatusTest : public testing::Test {
 protected:
  LeaderStatusTest() {
    b_.set_address("b");
    b_.set_joins(1);
    b_.set_joined_at_unix_ns(1'000'000'000);
  }

  void Publish(FollowerReport::State state) {
    b_.set_state(state);
    stats_->Update([this](Report& run) {
      run.Clear();
      run.set_min_followers(1);
      run.set_quorum(1);
      run.add_followers()->set_address("a");
      run.mutable_followers(0)->set_state(FollowerReport::CHECKING);
      *run.add_followers() = b_;
    });
  }
  std::string Metrics() { return status_.Metrics().Text(); }
  std::string Summary() { return status_.CheckHealth().summary; }

  FollowerReport b_;
  const std::shared_ptr<RunStats> stats_ = std::make_shared<RunStats>();
  LeaderStatus status_{"shop", stats_, std::nullopt};
};

TEST_F(LeaderStatusTest, CountsFollowersOnlyOnceTheRunHasStarted) {
  EXPECT_THAT(Metrics(), Not(HasSubstr("mvx_followers_")));
  Publish(FollowerReport::CHECKING);
  for (const char* sample : {"checking 2\n", "minimum 1\n", "quorum 1\n"})
    EXPECT_THAT(Metrics(), HasSubstr(std::string("\nmvx_followers_") + sample));
}

TEST_F(LeaderStatusTest, RemovedFollowerIsNoFaultAndKeepsItsCounters) {
  Publish(FollowerReport::REMOVED);
  EXPECT_EQ(Summary(), "Protected: 1 of 1 followers checking.");
  EXPECT_THAT(Metrics(), Not(HasSubstr(R"(mvx_follower_up{follower="b"})")));
  EXPECT_THAT(Metrics(), HasSubstr(R"(mvx_follower_state{follower="b",state="removed"} 1)"));
  EXPECT_THAT(Metrics(), HasSubstr(R"(mvx_follower_joins_total{follower="b"} 1)"));
}

TEST_F(LeaderStatusTest, NewFollowerIsNeitherUpNorMissingNorLagging) {
  b_.clear_joins();
  b_.clear_joined_at_unix_ns();
  b_.set_behind_since_ns(1);
  Publish(FollowerReport::JOINING);
  EXPECT_EQ(Summary(), "Protected: 1 of 1 followers checking, 1 more joining.");
  EXPECT_THAT(Metrics(), HasSubstr("mvx_follower_up{follower=\"b\"} 0\n"));
  EXPECT_THAT(Metrics(), HasSubstr("mvx_follower_lag_seconds{follower=\"b\"} 0\n"));
  EXPECT_THAT(Metrics(), Not(HasSubstr(R"(_total{follower="b")")));
}

TEST_F(LeaderStatusTest, LostFollowerIsMissingUntilItChecksAgain) {
  b_.set_lost_at_unix_ns(2'000'000'000);
  b_.set_loss_reason("it was <silent>");
  for (const auto state : {FollowerReport::LOST, FollowerReport::JOINING}) {
    Publish(state);
    EXPECT_EQ(Summary(), "Degraded: 1 of 2 followers checking.");
    EXPECT_THAT(Metrics(), HasSubstr(R"(mvx_follower_lost_timestamp_seconds{follower="b"} 2)"));
  }
  b_.set_joined_at_unix_ns(3'000'000'000);
  Publish(FollowerReport::CHECKING);
  EXPECT_EQ(Summary(), "Protected: 2 of 2 followers checking.");
  EXPECT_THAT(Metrics(), Not(HasSubstr("mvx_follower_lost_timestamp_seconds")));
  EXPECT_THAT(Metrics(), HasSubstr(R"(mvx_follower_last_loss_timestamp_seconds{follower="b"} 2)"));
  EXPECT_THAT(status_.Draw().Html(), HasSubstr("00:00:02 UTC<td>b<td>it was &lt;silent"));
}

TEST_F(LeaderStatusTest, CountsDivergencesByKindAfterTheFollowerIsBack) {
  for (const char* kind : {"data", "call"}) (*b_.mutable_divergences())[kind] = 1;
  Publish(FollowerReport::CHECKING);
  EXPECT_THAT(Metrics(), HasSubstr("mvx_divergences_total{follower=\"b\",kind=\"data\"} 1\n"));
  EXPECT_THAT(Metrics(), HasSubstr("mvx_divergences_total{follower=\"b\",kind=\"call\"} 1\n"));
}

}  // namespace
}  // namespace mvx
