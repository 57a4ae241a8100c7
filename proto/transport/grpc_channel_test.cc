#include "proto/transport/grpc_channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <string>

#include "base/process/blocked_signals.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/pki/authority.h"
#include "proto/transport/channel_contract.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_testing.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

using testing::HasSubstr;

// A leader and a follower that trust each other, until a test changes something.
struct Meeting : GrpcHosts {
  void Hold() {
    const BlockedSignals blocked;
    auto accepted = Accept(admission, key_limits);
    leader_end = Connect({host, address().port}).get();
    follower_end = accepted.get();
  }

  // What the leader's operator reads.
  std::string Refusal() {
    Hold();
    EXPECT_FALSE(follower_end.ok());
    return std::string(leader_end.status().message());
  }

  KeyLimits key_limits;
  std::string host = "127.0.0.1";
  absl::Status admission;
  absl::StatusOr<std::unique_ptr<Channel>> leader_end;
  absl::StatusOr<std::unique_ptr<Channel>> follower_end;
};

ChannelPair ConnectWith(const KeyLimits& key_limits) {
  Meeting meeting;
  meeting.key_limits = key_limits;
  meeting.Hold();
  return {std::move(meeting.leader_end).value(), std::move(meeting.follower_end).value()};
}

INSTANTIATE_TEST_SUITE_P(Grpc, ChannelContract, testing::Values([] { return ConnectWith({}); }));
INSTANTIATE_TEST_SUITE_P(GrpcWithShortLivedKeys, ChannelContract,
                         testing::Values([] { return ConnectWith({.records = 3}); }));

TEST(GrpcChannelTest, MatchesANameInAnyCase) {
  Meeting meeting;
  meeting.follower = Issue(meeting.authority, Role::kFollower, "localhost").value();
  meeting.host = "LocalHost";
  meeting.Hold();
  ASSERT_EQ(meeting.leader_end.status(), absl::OkStatus());
  EXPECT_EQ((*meeting.leader_end)->transport(), "grpc");
}

TEST(GrpcChannelTest, FollowerRefusesAForeignLeader) {
  Meeting meeting;
  meeting.leader = Issue(CreateAuthority().value(), Role::kLeader, "leader").value();
  meeting.leader.authority = meeting.authority.certificate;
  EXPECT_THAT(meeting.Refusal(), HasSubstr("did not accept this leader's certificate.\nGive both"));
}

TEST(GrpcChannelTest, FollowerCannotActAsALeader) {
  Meeting meeting;
  meeting.leader = meeting.follower;
  EXPECT_THAT(meeting.Refusal(), HasSubstr("mvxctl certs"));
}

TEST(GrpcChannelTest, LeaderRefusesAForeignFollower) {
  Meeting meeting;
  meeting.follower = Issue(CreateAuthority().value(), Role::kFollower, "127.0.0.1").value();
  meeting.follower.authority = meeting.authority.certificate;
  EXPECT_THAT(meeting.Refusal(), HasSubstr("another CA"));
}

TEST(GrpcChannelTest, LeaderRefusesAFollowerWithAnotherName) {
  Meeting meeting;
  meeting.follower = Issue(meeting.authority, Role::kFollower, "hostB").value();
  EXPECT_THAT(meeting.Refusal(), HasSubstr("another name"));
}

TEST(GrpcChannelTest, LeaderHearsWhyItWasNotAdmitted) {
  Meeting meeting;
  meeting.admission = absl::UnavailableError("it is full");
  EXPECT_THAT(meeting.Refusal(), HasSubstr("it is full"));
}

TEST(GrpcChannelTest, NamesAFollowerThatIsNotListening) {
  // Bound but not listening, so that nothing else can take the port.
  const UniqueFd closed(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const NetworkAddress any_port = Resolve({"127.0.0.1", 0}).value().front();
  ASSERT_EQ(bind(closed.get(), any_port.get(), any_port.size), 0);
  const Endpoint address = LocalEndpoint(closed.get());
  EXPECT_THAT(
      std::string(
          ConnectToFollower(address, Meeting().leader, kGrpcTestTimeout).status().message()),
      HasSubstr(address.ToString() + ": connection refused"));
}

TEST(ConnectErrorTest, GoesByTheTypeAndNotByTheText) {
  const auto explain = [](const absl::Status& failure) {
    return std::string(ExplainConnectError({"b"}, failure).message());
  };
  EXPECT_THAT(explain(SocketFailure(EHOSTUNREACH)), HasSubstr(": no route to host.\n"));
  EXPECT_THAT(explain(SocketFailure(EADDRNOTAVAIL)), HasSubstr(": the network is unreachable.\n"));
  EXPECT_THAT(explain(SocketFailure(EPIPE)), HasSubstr(": it did not accept"));
  EXPECT_THAT(explain(ConnectFailure(ConnectError::kHungUp, "")), HasSubstr(": it hung up"));
  EXPECT_THAT(explain(ConnectFailure(ConnectError::kTlsFailed, "")), HasSubstr("handshake failed"));
  EXPECT_TRUE(IsUnreachable(SocketFailure(ECONNREFUSED)));
  EXPECT_FALSE(IsUnreachable(SocketFailure(ECONNRESET)));
  EXPECT_FALSE(IsUnreachable(absl::UnavailableError("connection refused")));
}

TEST(GrpcChannelTest, GivesUpOnASilentFollower) {
  const UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      ConnectToFollower(LocalEndpoint(listener.get()), Meeting().leader, absl::Milliseconds(1))
          .status()));
}

}  // namespace
}  // namespace mvx
