#include "proto/transport/rdma/negotiate.h"

#include <sys/socket.h>

#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/transport/rdma/frame.h"
#include "proto/transport/rdma/host.h"
#include "proto/transport/rdma/negotiation.pb.h"
#include "proto/transport/rdma/prelude.h"
#include "proto/transport/socket_channel.h"

namespace mvx::rdma {
namespace {

using testing::HasSubstr;
using testing::Not;

// Reached only when a test fails.
constexpr absl::Duration kTimeout = absl::Seconds(50);

class NegotiateTest : public testing::Test {
 protected:
  NegotiateTest() {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    leader_ = MakeSocketChannel(UniqueFd(ends[0])).value();
    follower_ = MakeSocketChannel(UniqueFd(ends[1])).value();
  }

  auto Answer(const TransportOptions& options) {
    return std::async(std::launch::async, AnswerTransport, std::move(follower_), options);
  }

  static void Say(Channel& channel, std::string text) {
    channel.Send(std::make_shared<const std::string>(std::move(text)));
  }

  std::unique_ptr<Channel> leader_;
  std::unique_ptr<Channel> follower_;
};

TEST_F(NegotiateTest, WithoutADeviceTheLeaderSaysAndLoadsNothing) {
  const Channel* const plain = leader_.get();
  const TransportOptions options = {
      .transport = ListDevices().empty() ? Transport::kAuto : Transport::kGrpc, .device = ""};
  EXPECT_EQ(OfferTransport(std::move(leader_), {"hostB"}, options, kTimeout).value().get(), plain);
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}), Not(HasSubstr("libibverbs")));
}

TEST_F(NegotiateTest, WithoutAnOfferEveryMessageAndTheEndArriveInOrder) {
  constexpr int kCount = 2000;
  auto answer = Answer({});
  Prelude leader(std::move(leader_));
  for (int i = 0; i < kCount / 2; ++i) Say(leader, std::to_string(i));
  int received = 0;
  std::promise<absl::Status> closed;
  const std::unique_ptr<Channel> follower = answer.get().value();
  follower->Start({[&](const std::string& text) { EXPECT_EQ(text, std::to_string(received++)); },
                   [&](absl::Status reason) { closed.set_value(std::move(reason)); }});
  for (int i = kCount / 2; i < kCount; ++i) Say(leader, std::to_string(i));
  leader.Close(kTimeout);
  EXPECT_EQ(closed.get_future().get(), absl::OkStatus());
  EXPECT_EQ(received, kCount);
}

TEST_F(NegotiateTest, ALeaderThatLeavesAtOnceIsReportedByTheChannel) {
  leader_.reset();
  Prelude follower(Answer({}).get().value());
  EXPECT_TRUE(absl::IsUnavailable(follower.Receive(absl::InfiniteFuture()).status()));
}

TEST_F(NegotiateTest, ALeaderThatDemandsRdmaHearsWhyNot) {
  auto answer = Answer({.transport = Transport::kGrpc, .device = ""});
  const auto channel = OfferTransport(std::move(leader_), {"hostB"},
                                      {.transport = Transport::kRdma, .device = ""}, kTimeout);
  EXPECT_THAT(std::string(channel.status().message()),
              HasSubstr("hostB:7410: on the follower: it runs with --transport grpc"));
}

TEST_F(NegotiateTest, AFollowerThatDemandsRdmaRefusesALeaderWithout) {
  auto answer = Answer({.transport = Transport::kRdma, .device = ""});
  Prelude leader(std::move(leader_));
  Say(leader, "hello");
  EXPECT_FALSE(answer.get().ok());
}

TEST_F(NegotiateTest, AnotherVersionIsRefusedAndTheChannelStillWorks) {
  auto answer = Answer({});
  Prelude leader(std::move(leader_));
  wire::Offer offer;
  offer.set_version(kTransportVersion + 1);
  Say(leader, '\0' + offer.SerializeAsString());
  wire::Invitation invitation;
  ASSERT_TRUE(invitation.ParseFromString(leader.Receive(absl::InfiniteFuture()).value()));
  EXPECT_THAT(invitation.refusal(), HasSubstr("same release"));

  Say(leader, "hello");
  EXPECT_EQ(Prelude(answer.get().value()).Receive(absl::InfiniteFuture()).value(), "hello");
}

TEST_F(NegotiateTest, AMalformedOfferIsRefused) {
  auto answer = Answer({});
  Prelude leader(std::move(leader_));
  Say(leader, std::string("\0\xff", 2));
  EXPECT_TRUE(absl::IsDataLoss(answer.get().status()));
}

}  // namespace
}  // namespace mvx::rdma
