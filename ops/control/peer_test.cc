#include "ops/control/peer.h"

#include <poll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "gtest/gtest.h"
#include "leader/control/socket.h"

namespace mvx {
namespace {

// A child of the test has connected, and waits to be killed. The test stands for the leader.
class PeerTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string path = testing::TempDir() + "peer.sock";
    const absl::StatusOr<ControlSocket> socket = ControlSocket::Create(path);
    ASSERT_TRUE(socket.ok()) << socket.status();
    before_birth_ = TicksSinceBoot();
    child_ = fork();
    ASSERT_GE(child_, 0);
    if (child_ == 0) {
      const absl::StatusOr<UniqueFd> connection = ConnectToControlSocket(path);
      for (;;) pause();
    }
    pollfd arrival = {.fd = socket->listener(), .events = POLLIN, .revents = 0};
    ASSERT_EQ(poll(&arrival, 1, -1), 1);
    connection_.Reset(accept(socket->listener(), nullptr, nullptr));
    after_birth_ = TicksSinceBoot() + 1;
  }
  void TearDown() override {
    if (child_ > 0) End(0);
  }

  // With WNOWAIT the child stays as a zombie.
  void End(int options) {
    kill(child_, SIGKILL);
    siginfo_t info = {};
    ASSERT_EQ(waitid(P_PID, child_, &info, WEXITED | options), 0);
    if (options == 0) child_ = 0;
  }
  PeerStanding Judge(pid_t leader = getpid()) const {
    return JudgePeer(connection_.get(), leader, after_birth_);
  }

  pid_t child_ = 0;
  UniqueFd connection_;
  uint64_t before_birth_ = 0;
  uint64_t after_birth_ = 0;
};

TEST_F(PeerTest, IsOfTheRunOnlyIfTheLeaderTracesIt) {
  EXPECT_EQ(Judge(), PeerStanding::kOutsider);
  ASSERT_EQ(ptrace(PTRACE_SEIZE, child_, nullptr, nullptr), 0);
  EXPECT_EQ(Judge(), PeerStanding::kOfTheRun);
  EXPECT_EQ(JudgePeerByAge(child_, getpid(), after_birth_), PeerStanding::kOfTheRun);
  EXPECT_EQ(Judge(/*leader=*/getppid()), PeerStanding::kOutsider);
}

TEST_F(PeerTest, LeaderItselfIsOfTheRun) {
  EXPECT_EQ(Judge(/*leader=*/child_), PeerStanding::kOfTheRun);
}

TEST_F(PeerTest, IsUnknownOnceItHasEnded) {
  End(WNOWAIT);
  EXPECT_EQ(Judge(), PeerStanding::kUnknown);
  EXPECT_EQ(JudgePeerByAge(child_, getpid(), after_birth_), PeerStanding::kUnknown);
  End(0);
  EXPECT_EQ(Judge(), PeerStanding::kUnknown);
}

TEST_F(PeerTest, PidAloneCountsOnlyIfItsProcessIsOlderThanTheConnection) {
  EXPECT_EQ(JudgePeerByAge(child_, getpid(), after_birth_), PeerStanding::kOutsider);
  EXPECT_EQ(JudgePeerByAge(child_, getpid(), before_birth_), PeerStanding::kUnknown);
}

}  // namespace
}  // namespace mvx
