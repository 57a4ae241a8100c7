#include "proto/transport/grpc_channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <string>
#include <string_view>
#include <thread>

#include "base/process/blocked_signals.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/pki/authority.h"
#include "proto/transport/channel_contract.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_call.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

using testing::HasSubstr;

// Reached only when a test fails.
constexpr absl::Duration kTimeout = absl::Seconds(50);

// A leader and a follower that trust each other, until a test changes something.
struct Meeting {
  void Hold() {
    const UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
    const BlockedSignals blocked;
    const std::jthread acceptor([&] {
      pollfd waiting = {listener.get(), POLLIN, 0};
      poll(&waiting, 1, -1);
      follower_end = AcceptLeader(UniqueFd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                                  follower, kTimeout, [this] { return admission; });
    });
    leader_end = ConnectToFollower({host, LocalEndpoint(listener.get()).port}, leader, kTimeout);
  }

  // What the leader's operator reads.
  std::string Refusal() {
    Hold();
    EXPECT_FALSE(follower_end.ok());
    return std::string(leader_end.status().message());
  }

  Authority ours = CreateAuthority().value();
  Credentials leader = Issue(ours, Role::kLeader, "leader").value();
  Credentials follower = Issue(ours, Role::kFollower, "127.0.0.1").value();
  std::string host = "127.0.0.1";
  absl::Status admission;
  absl::StatusOr<std::unique_ptr<Channel>> leader_end;
  absl::StatusOr<std::unique_ptr<Channel>> follower_end;
};

ChannelPair Connect() {
  Meeting meeting;
  meeting.Hold();
  return {std::move(meeting.leader_end).value(), std::move(meeting.follower_end).value()};
}

INSTANTIATE_TEST_SUITE_P(Grpc, ChannelContract, testing::Values(Connect));

TEST(GrpcChannelTest, MatchesANameInAnyCase) {
  Meeting meeting;
  meeting.follower = Issue(meeting.ours, Role::kFollower, "localhost").value();
  meeting.host = "LocalHost";
  meeting.Hold();
  ASSERT_EQ(meeting.leader_end.status(), absl::OkStatus());
  EXPECT_EQ((*meeting.leader_end)->transport(), "grpc");
}

TEST(GrpcChannelTest, FollowerRefusesAForeignLeader) {
  Meeting meeting;
  meeting.leader = Issue(CreateAuthority().value(), Role::kLeader, "leader").value();
  meeting.leader.authority = meeting.ours.certificate;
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
  meeting.follower.authority = meeting.ours.certificate;
  EXPECT_THAT(meeting.Refusal(), HasSubstr("another CA"));
}

TEST(GrpcChannelTest, LeaderRefusesAFollowerWithAnotherName) {
  Meeting meeting;
  meeting.follower = Issue(meeting.ours, Role::kFollower, "hostB").value();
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
      std::string(ConnectToFollower(address, Meeting().leader, kTimeout).status().message()),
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

// An HTTP/2 frame that asks for "POST https://a/" on a new stream.
std::string Request(uint16_t stream) {
  const std::string_view fields = "\x83\x87\x84\x01\x01\x61";
  std::string frame = {
      0, 0, static_cast<char>(fields.size()), NGHTTP2_HEADERS,          NGHTTP2_FLAG_END_HEADERS,
      0, 0, static_cast<char>(stream >> 8),   static_cast<char>(stream)};
  return frame += fields;
}

TEST(GrpcChannelTest, FollowerDropsAPeerThatPilesUpRefusals) {
  const Meeting meeting;
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
  const absl::Time deadline = absl::Now() + kTimeout;
  auto accepted = std::async(std::launch::async, [&] {
    return TlsConnection::AsFollower(UniqueFd(ends[1]), meeting.follower, deadline);
  });
  TlsConnection peer =
      TlsConnection::AsLeader(UniqueFd(ends[0]), meeting.leader, meeting.host, deadline).value();
  GrpcCall call(accepted.get().value(), Role::kFollower);
  const auto offer = [&](std::string_view bytes) {
    EXPECT_EQ(peer.Write(bytes), absl::OkStatus());
    EXPECT_EQ(peer.Flush(), absl::OkStatus());
    return call.Read().status();
  };

  const std::string no_settings = {0, 0, 0, NGHTTP2_SETTINGS, 0, 0, 0, 0, 0};
  absl::Status status = offer(NGHTTP2_CLIENT_MAGIC + no_settings);
  int requests = 0;
  for (; status.ok() && requests < 5000; ++requests) status = offer(Request(2 * requests + 1));
  EXPECT_GT(requests, 100);
  EXPECT_THAT(std::string(status.message()), HasSubstr(nghttp2_strerror(NGHTTP2_ERR_FLOODED)));
}

}  // namespace
}  // namespace mvx
