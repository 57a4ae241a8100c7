// This binary is also the daemon under test and its run processes, which echo what they receive.

#include "follower/daemon/daemon.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process/spawn.h"
#include "follower/daemon/admission.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/pki/authority.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

using testing::HasSubstr;

// Reached only when a test fails.
constexpr absl::Duration kTimeout = absl::Seconds(50);
constexpr char kSelf[] = "/proc/self/exe";

// Tells the test its port.
int BeDaemon(const std::string& credentials) {
  std::vector<UniqueFd> listeners = Listen({"127.0.0.1", 0}).value();
  const uint16_t port = LocalEndpoint(listeners.front().get()).port;
  send(kCompanionSocket, &port, sizeof(port), 0);
  return RunDaemon(std::move(listeners), {kSelf, {"echo", credentials}, /*max_runs=*/2}).raw_code();
}

int BeEcho(const std::string& credentials) {
  const absl::StatusOr<AdmittedLeader> leader =
      AwaitLeader(TakeCompanionSocket().value(), credentials);
  if (!leader.ok()) return 1;
  Channel& channel = *leader->channel;
  channel.Start(
      {[&](std::string text) { channel.Send(std::make_shared<std::string>(std::move(text))); },
       [](const absl::Status&) { _exit(0); }});
  while (true) pause();
}

class Leader {
 public:
  explicit Leader(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {
    channel_->Start({[this](const std::string&) { Answer(true); },
                     [this](const absl::Status&) {
                       Answer(false);
                       closed_.set_value();
                     }});
  }

  // Once only.
  bool IsServed() {
    channel_->Send(std::make_shared<std::string>("ping"));
    return answer_.get_future().get();
  }
  void AwaitClosed() { closed_.get_future().wait(); }
  void Close() { channel_->Close(kTimeout); }

 private:
  void Answer(bool served) {
    if (!std::exchange(answered_, true)) answer_.set_value(served);
  }

  bool answered_ = false;
  std::promise<bool> answer_;
  std::promise<void> closed_;
  std::unique_ptr<Channel> channel_;
};

class DaemonTest : public testing::Test {
 protected:
  DaemonTest() {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    IssueCredentials();
    daemon_ = SpawnCompanion(kSelf, {"daemon", folder_}, SOCK_SEQPACKET).value();
    EXPECT_EQ(recv(daemon_.socket.get(), &address_.port, sizeof(address_.port), 0), 2);
  }
  ~DaemonTest() override {
    if (daemon_.pid != 0) {
      kill(daemon_.pid, SIGKILL);
      AwaitDaemon();
    }
    std::filesystem::remove_all(folder_);
  }

  void IssueCredentials() {
    const Authority authority = CreateAuthority().value();
    leader_ = Issue(authority, Role::kLeader, "leader").value();
    const Credentials follower = Issue(authority, Role::kFollower, address_.host).value();
    std::ofstream(folder_ + "/" + kAuthorityFile) << follower.authority;
    std::ofstream(folder_ + "/" + kCertificateFile) << follower.certificate;
    std::ofstream(folder_ + "/" + kKeyFile) << follower.key;
  }

  absl::StatusOr<std::unique_ptr<Channel>> Connect() const {
    return ConnectToFollower(address_, leader_, kTimeout);
  }

  UniqueFd ConnectAsStranger() const {
    UniqueFd stranger(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const NetworkAddress address = Resolve(address_).value().front();
    EXPECT_EQ(connect(stranger.get(), address.get(), address.size), 0);
    return stranger;
  }

  int AwaitDaemon() {
    int status = -1;
    waitpid(std::exchange(daemon_.pid, 0), &status, 0);
    return status;
  }

  std::string folder_ = testing::TempDir() + "/daemon-XXXXXX";
  Endpoint address_ = {"127.0.0.1"};
  Credentials leader_;
  Companion daemon_;
};

TEST_F(DaemonTest, LimitsRunsAndCountsNoStrangers) {
  const UniqueFd strangers[] = {ConnectAsStranger(), ConnectAsStranger()};
  Leader first(Connect().value());
  Leader second(Connect().value());
  EXPECT_THAT(std::string(Connect().status().message()), HasSubstr("--max-runs 2"));
  EXPECT_TRUE(first.IsServed());
  EXPECT_TRUE(second.IsServed());
}

TEST_F(DaemonTest, HangsUpOnNoiseAndServesOn) {
  const UniqueFd stranger = ConnectAsStranger();
  ASSERT_TRUE(WriteAll(stranger.get(), "GET / HTTP/1.0\r\n\r\n").ok());
  for (char byte = 0; read(stranger.get(), &byte, 1) > 0;) {
  }
  EXPECT_TRUE(Leader(Connect().value()).IsServed());
}

TEST_F(DaemonTest, TakesUpNewCredentialsWithoutARestart) {
  Leader before(Connect().value());
  const Credentials old = leader_;
  IssueCredentials();
  EXPECT_TRUE(Leader(Connect().value()).IsServed());
  EXPECT_FALSE(ConnectToFollower(address_, old, kTimeout).ok());
  EXPECT_TRUE(before.IsServed());
}

TEST_F(DaemonTest, DrainsOnSigterm) {
  Leader leader(Connect().value());
  kill(daemon_.pid, SIGTERM);
  EXPECT_FALSE(Connect().ok());
  EXPECT_TRUE(leader.IsServed());
  leader.Close();
  EXPECT_EQ(AwaitDaemon(), 0);
}

TEST_F(DaemonTest, EndsItsRunsWhenInterrupted) {
  Leader leader(Connect().value());
  kill(daemon_.pid, SIGINT);
  EXPECT_EQ(AwaitDaemon(), 0);
  leader.AwaitClosed();
}

TEST_F(DaemonTest, RunsDieWithIt) {
  Leader leader(Connect().value());
  kill(daemon_.pid, SIGKILL);
  leader.AwaitClosed();
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) {
  const std::string role = argv[0];
  if (role == "daemon") _exit(mvx::BeDaemon(argv[1]));
  if (role == "echo") _exit(mvx::BeEcho(argv[1]));
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  std::fflush(nullptr);
  _exit(status);
}
