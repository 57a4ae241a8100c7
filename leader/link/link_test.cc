#include "leader/link/link.h"

#include <gtest/gtest.h>

#include "base/fiber/fiber.h"
#include "leader/link/lockstep.h"
#include "proto/version.h"

namespace mvx {
namespace {

// The far end of a FakeChannel, which outlives it.
struct Peer {
  // Empty for a peer that never answers.
  std::string welcome;
  Channel::Receiver receiver;
  std::vector<Channel::Message> received;

  void Say(const wire::FollowerMessage& message) const {
    receiver.on_message(message.SerializeAsString());
  }
};

class FakeChannel : public Channel {
 public:
  explicit FakeChannel(Peer& peer) : peer_(peer) {}
  void Start(Receiver receiver) override { peer_.receiver = std::move(receiver); }
  void Send(Message message) override {
    if (peer_.received.empty() && !peer_.welcome.empty()) peer_.receiver.on_message(peer_.welcome);
    peer_.received.push_back(std::move(message));
  }
  size_t Backlog() const override { return 0; }
  void Close(absl::Duration /*patience*/) override {}
  std::string_view transport() const override { return "fake"; }

 private:
  Peer& peer_;
};

std::string Welcome(uint32_t version) {
  wire::FollowerMessage message;
  message.mutable_welcome()->set_protocol_version(version);
  const CpuModel cpu = *CpuModel::Local();
  message.mutable_welcome()->mutable_cpu()->Add(cpu.words().begin(), cpu.words().end());
  return message.SerializeAsString();
}

wire::FollowerMessage Verdict(uint64_t batch) {
  wire::FollowerMessage message;
  message.mutable_verdict()->set_verified(batch);
  return message;
}

wire::FollowerMessage Mismatch() {
  wire::FollowerMessage message;
  message.mutable_mismatch()->mutable_divergence()->set_kind("data");
  return message;
}

class LinkTest : public testing::Test {
 protected:
  LinkTest() {
    options_.min_followers = 2;
    options_.follower_timeout = absl::Hours(1);
    a_.welcome = b_.welcome = Welcome(kProtocolVersion);
  }

  // Returns why it failed, or nothing.
  std::string Greet() {
    std::vector<FollowerLink> links;
    links.push_back({"a", "", std::make_unique<FakeChannel>(a_)});
    links.push_back({"b", "", std::make_unique<FakeChannel>(b_)});
    link_.emplace(
        *bell_, files_, ledger_, options_, std::move(links),
        [](const wire::Hello&, wire::Mismatch&) {}, [](const std::shared_ptr<Finding>&) {});
    return std::string(link_->Greet({{}, {}}, {*CpuModel::Local()}).status().message());
  }

  void StartWithBatches(int count) {
    ASSERT_EQ(Greet(), "");
    for (int batch = 1; batch <= count; ++batch) {
      link_->AddRecords(ThreadId::kFirst, std::string(1000, '.'), 10, 0);
      ASSERT_EQ(link_->Demand(), batch);
      link_->Flush();
    }
  }

  uint64_t VerifiedAfter(const Peer& peer, const wire::FollowerMessage& message) {
    peer.Say(message);
    link_->Receive();
    return link_->verified();
  }

  Report Finish() {
    Report report;
    link_->Finish(report);
    return report;
  }

  const std::unique_ptr<Bell> bell_ = *Bell::Create();
  FileTable files_;
  RunStats stats_;
  RunLedger ledger_{&stats_};
  LinkOptions options_;
  Peer a_;
  Peer b_;
  std::optional<Link> link_;
};

TEST_F(LinkTest, RefusesAnotherProtocolVersion) {
  b_.welcome = Welcome(999);
  EXPECT_TRUE(Greet().starts_with("cannot use follower b: it speaks protocol version 999"));
}

TEST_F(LinkTest, RefusesNonsense) {
  b_.welcome = "HTTP/1.1 400 Bad Request\r\n";
  EXPECT_TRUE(Greet().starts_with("cannot use follower b: it sent a message that makes no sense"));
}

TEST_F(LinkTest, GivesUpOnSilence) {
  options_.follower_timeout = absl::Milliseconds(20);
  a_.welcome = b_.welcome = "";
  EXPECT_TRUE(Greet().starts_with("cannot use follower a: it was silent for 20ms"));
}

TEST_F(LinkTest, SlowestFollowerDecidesWhatIsVerified) {
  options_.max_lag = 2500;
  StartWithBatches(3);
  EXPECT_EQ(a_.received.back(), b_.received.back()) << "a batch is built once";
  EXPECT_EQ(VerifiedAfter(a_, Verdict(3)), 0);
  EXPECT_TRUE(link_->lagging());
  EXPECT_EQ(VerifiedAfter(b_, Verdict(1)), 1);
  EXPECT_FALSE(link_->lagging());
  const Report report = Finish();
  EXPECT_EQ(report.followers(0).events_verified(), 30);
  EXPECT_EQ(report.followers(1).events_verified(), 10);
}

TEST_F(LinkTest, PublishesEachFollowersOwnLag) {
  StartWithBatches(3);
  ledger_.CountSyncOp();
  a_.Say(Verdict(3));
  ASSERT_EQ(VerifiedAfter(b_, Verdict(1)), 1);
  link_->Publish();
  const Report live = stats_.Read();
  EXPECT_EQ(live.events(), 30);
  EXPECT_EQ(live.sync_ops(), 1);
  EXPECT_EQ(live.followers(0).state(), FollowerReport::CHECKING);
  EXPECT_EQ(live.followers(0).lag_bytes(), 0);
  EXPECT_FALSE(live.followers(0).has_behind_since_ns());
  EXPECT_EQ(live.followers(1).lag_bytes(), 2 * 1016);
  EXPECT_TRUE(live.followers(1).has_behind_since_ns());
  EXPECT_EQ(Finish().followers(0).state(), FollowerReport::STOPPED);
}

TEST_F(LinkTest, VerdictOnABatchNeverSentLosesTheFollower) {
  StartWithBatches(1);
  a_.Say(Verdict(1));
  EXPECT_EQ(VerifiedAfter(b_, Verdict(2)), 0);
  EXPECT_EQ(link_->halt(), Report::FOLLOWERS_LOST);
}

TEST_F(LinkTest, NothingIsVerifiedBeyondADivergence) {
  StartWithBatches(3);
  b_.Say(Verdict(1));
  b_.Say(Mismatch());
  b_.Say(Verdict(3));
  EXPECT_EQ(VerifiedAfter(a_, Verdict(3)), 1);
  EXPECT_EQ(link_->halt(), Report::DIVERGED);
  EXPECT_EQ(Finish().divergence().follower(), "b");
}

TEST_F(LinkTest, AlertGoesOnAndCountsNoLoss) {
  options_.on_divergence = OnDivergence::kAlert;
  StartWithBatches(3);
  b_.Say(Mismatch());
  EXPECT_EQ(VerifiedAfter(a_, Verdict(2)), 2);
  link_->Publish();
  EXPECT_EQ(stats_.Read().followers(1).state(), FollowerReport::DIVERGED);
  EXPECT_EQ(stats_.Read().followers(1).divergence().kind(), "data");
  EXPECT_EQ(link_->halt(), std::nullopt);
}

TEST_F(LinkTest, HaltsOnlyBelowTheMinimumOfFollowers) {
  options_.min_followers = 1;
  StartWithBatches(2);
  b_.receiver.on_closed(absl::UnavailableError("gone"));
  EXPECT_EQ(VerifiedAfter(a_, Verdict(1)), 1);
  EXPECT_EQ(link_->halt(), std::nullopt);
  a_.receiver.on_closed(absl::OkStatus());
  link_->Receive();
  EXPECT_EQ(link_->halt(), Report::FOLLOWERS_LOST);
  EXPECT_EQ(link_->verified(), 1);
}

TEST_F(LinkTest, LockstepWaitsForWhatTheDrainFindsToBeReleased) {
  StartWithBatches(1);
  Lockstep lockstep(*link_, ledger_, 0, [this] { link_->AddRecords(ThreadId::kFirst, ".", 1, 0); });
  bool approved = false;
  const Fiber call([&] {
    lockstep.AwaitApproval();
    approved = true;
  });
  for (const uint64_t batch : {0, 1, 2}) {
    lockstep.Release(batch);
    Fiber::RunReady();
    EXPECT_EQ(approved, batch == 2);
  }
}

TEST_F(LinkTest, LockstepExemptsOnlyCallsThatWereApprovedOftenAndCanBeRelaxed) {
  StartWithBatches(0);
  int waits = 0;
  Lockstep lockstep(*link_, ledger_, 1, [&] { ++waits; });
  lockstep.Release(UINT64_MAX);
  const auto waits_of = [&](const Syscall* row) {
    const Fiber calls([&] {
      for (int i = 0; i < 100; ++i) lockstep.AwaitApproval(row);
    });
    Fiber::RunReady();
    return std::exchange(waits, 0);
  };
  const Syscall never;
  const Syscall relaxed = Syscall().RelaxedFrom(Level::kSocketRw);
  EXPECT_EQ(waits_of(&relaxed), 32);
  EXPECT_EQ(waits_of(&never), 100);
  EXPECT_EQ(waits_of(nullptr), 100);
}

}  // namespace
}  // namespace mvx
