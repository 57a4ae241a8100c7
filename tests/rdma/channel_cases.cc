// The transport as a run gets it: negotiated over gRPC, on a real device.

#include <linux/capability.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/process/blocked_signals.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ops/doctor/checks.h"
#include "proto/pki/authority.h"
#include "proto/transport/channel_contract.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/rdma/frame.h"
#include "proto/transport/rdma/host.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/rdma/prelude.h"
#include "proto/transport/tcp.h"
#include "tests/rdma/device.h"

namespace mvx::rdma {
namespace {

using testing::Contains;
using testing::Each;
using testing::Field;
using testing::HasSubstr;

struct Meeting {
  void Hold() {
    static const Authority authority = CreateAuthority().value();
    static const Credentials ours = Issue(authority, Role::kLeader, "leader").value();
    static const Credentials theirs = Issue(authority, Role::kFollower, "127.0.0.1").value();
    const UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
    const Endpoint address = LocalEndpoint(listener.get());
    const BlockedSignals blocked;
    auto answer = std::async(std::launch::async, [&] {
      pollfd waiting = {listener.get(), POLLIN, 0};
      poll(&waiting, 1, -1);
      UniqueFd connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      return AnswerTransport(
          AcceptLeader(std::move(connection), theirs, kPatience, absl::OkStatus).value(), follower);
    });
    leader_end = OfferTransport(ConnectToFollower(address, ours, kPatience).value(), address,
                                leader, kPatience);
    follower_end = answer.get();
  }

  // Returns the transport that carried a message each way.
  std::string Converse() {
    Hold();
    Prelude near(std::move(leader_end).value());
    Prelude far(std::move(follower_end).value());
    for (const auto& [from, to] : {std::pair(&near, &far), std::pair(&far, &near)}) {
      // Long enough to go round the ring.
      const std::string text(kRingSize + 3 * kMaxPieceSize + 5, 'x');
      from->Send(std::make_shared<const std::string>(text));
      EXPECT_TRUE(to->Receive(absl::InfiniteFuture()).value() == text);
    }
    EXPECT_EQ(near.transport(), far.transport());
    return std::string(near.transport());
  }

  TransportOptions leader = {Transport::kRdma, DeviceUnderTest()};
  TransportOptions follower = {Transport::kAuto, DeviceUnderTest()};
  absl::StatusOr<std::unique_ptr<Channel>> leader_end;
  absl::StatusOr<std::unique_ptr<Channel>> follower_end;
};

ChannelPair Connect() {
  Meeting meeting;
  meeting.Hold();
  return {std::move(meeting.leader_end).value(), std::move(meeting.follower_end).value()};
}

// Until the result is destroyed, this thread and those it starts can lock only 64 KiB.
auto LimitLockedMemory() {
  rlimit before = {};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const auto apply = [](rlimit limit, bool exempt) {
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
    syscall(SYS_capget, &header, held);
    held[0].effective = held[0].permitted & ~(exempt ? 0 : CAP_TO_MASK(CAP_IPC_LOCK));
    EXPECT_EQ(syscall(SYS_capset, &header, held), 0);
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  };
  apply({64 << 10, before.rlim_max}, /*exempt=*/false);
  return absl::MakeCleanup([=] { apply(before, /*exempt=*/true); });
}

TEST(Negotiation, EveryChoiceOfEncryptionWorks) {
  for (const auto ours : {RdmaEncryption::kOn, RdmaEncryption::kOffForTrustedFabric}) {
    for (const auto theirs : {RdmaEncryption::kOn, RdmaEncryption::kOffForTrustedFabric}) {
      Meeting meeting;
      meeting.leader.encryption = ours;
      meeting.follower.encryption = theirs;
      EXPECT_EQ(meeting.Converse(), "rdma");
    }
  }
}

TEST(Negotiation, AutoFallsBackIfTheFollowerDeclines) {
  Meeting meeting;
  meeting.leader.transport = Transport::kAuto;
  meeting.follower.transport = Transport::kGrpc;
  EXPECT_EQ(meeting.Converse(), "grpc");
}

TEST(Negotiation, AutoFallsBackIfTheLeaderCannotConnect) {
  Meeting meeting;
  meeting.leader = {Transport::kAuto, "203.0.113.1"};  // No interface has it, so nothing is sent.
  EXPECT_EQ(meeting.Converse(), "grpc");
}

TEST(Negotiation, NamesAnUnknownDevice) {
  EXPECT_THAT(std::string(CheckTransportOptions({Transport::kAuto, "mlx9_9"}).message()),
              HasSubstr(ListDevices().front()));
}

TEST(Negotiation, NamesTheLockedMemoryLimit) {
  const auto limited = LimitLockedMemory();
  Meeting meeting;
  meeting.Hold();
  EXPECT_THAT(std::string(meeting.leader_end.status().message()),
              testing::AllOf(HasSubstr("limit of 64 KiB"), HasSubstr("ulimit -l")));
}

TEST(HostCheck, FindsNoFault) {
  const std::vector<Finding> findings = CheckRdma({Transport::kRdma, ""}, 1);
  EXPECT_THAT(findings, Each(Field(&Finding::grade, testing::Ne(Finding::Grade::kFailure))));
  EXPECT_THAT(findings, Contains(Field(&Finding::text, HasSubstr("is ACTIVE"))));
}

TEST(HostCheck, FindsTooLowALimit) {
  const auto limited = LimitLockedMemory();
  const Finding finding = CheckRdma({Transport::kRdma, ""}, 1).back();
  EXPECT_EQ(finding.grade, Finding::Grade::kFailure);
  EXPECT_THAT(finding.text, HasSubstr("LimitMEMLOCK"));
}

}  // namespace
}  // namespace mvx::rdma

namespace mvx {
INSTANTIATE_TEST_SUITE_P(Rdma, ChannelContract, testing::Values(rdma::Connect));
}  // namespace mvx

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (const absl::Status found = mvx::rdma::RequireDevice(""); !found.ok()) {
    std::fprintf(stderr, "%s\n", found.ToString().c_str());
    return 1;
  }
  mvx::WarmUpTls();
  const int status = RUN_ALL_TESTS();
  std::fflush(nullptr);
  _exit(status);
}
