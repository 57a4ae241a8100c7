// Takes orders from the real mvxctl through a real port, to a stand-in for the link.

#include <sys/wait.h>

#include <cstdio>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/exit_status.h"
#include "base/process/spawn.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "leader/control/port.h"
#include "leader/control/socket.h"

namespace mvx {
namespace {

using testing::HasSubstr;
using testing::Not;

// A run of mvxctl, with both of its output streams.
class Mvxctl {
 public:
  explicit Mvxctl(const std::string& words)
      : output_(popen((*FindCompanion("ops", "mvxctl") + " " + words + " 2>&1").c_str(), "re")) {}

  std::string ReadLine() {
    char line[4096];
    return fgets(line, sizeof(line), output_) != nullptr ? line : "";
  }
  // Returns the rest of the output.
  std::string Ends(int exit_status) {
    std::string text;
    for (std::string line; !(line = ReadLine()).empty();) text += line;
    EXPECT_EQ(pclose(output_), W_EXITCODE(exit_status, 0)) << text;
    return text;
  }

 private:
  FILE* const output_;
};

class OrdersTest : public testing::Test {
 protected:
  void SetUp() override {
    auto port = ControlPort::Start(socket_, desk_);
    ASSERT_TRUE(port.ok()) << port.status();
    port_ = *std::move(port);
  }

  Mvxctl Start(const std::string& words) const { return Mvxctl(words + " --control " + socket_); }

  // Returns mvxctl, and its order once that has arrived.
  std::pair<Mvxctl, Order> Give(const std::string& words) {
    const auto arrived = std::make_shared<std::promise<Order>>();
    desk_->Open([arrived](Order order) { arrived->set_value(std::move(order)); });
    Mvxctl command = Start(words);
    return {command, arrived->get_future().get()};
  }

  const std::string socket_ = testing::TempDir() + "orders.sock";
  const std::shared_ptr<RunStats> stats_ = std::make_shared<RunStats>();
  const std::shared_ptr<ControlDesk> desk_ = std::make_shared<ControlDesk>(Report(), stats_);
  std::unique_ptr<ControlPort> port_;
};

TEST_F(OrdersTest, AddShowsProgressAndWaitsForTheEnd) {
  auto [add, order] = Give("follower add hostC");
  EXPECT_EQ(order.kind, Order::Kind::kAdd);
  EXPECT_EQ(order.follower, "hostC");
  FollowerReport joiner;
  joiner.set_address("hostC:7410");
  joiner.set_state(FollowerReport::JOINING);
  order.on_progress(joiner);
  EXPECT_EQ(add.ReadLine(), "mvxctl: hostC:7410: connecting\n");
  joiner.set_snapshot_bytes(1 << 20);
  joiner.set_snapshot_size(4 << 20);
  order.on_progress(joiner);
  EXPECT_EQ(add.ReadLine(), "mvxctl: hostC:7410: copied 1.0 MiB of about 4.0 MiB\n");
  order.on_done(absl::OkStatus());
  EXPECT_EQ(add.Ends(0), "hostC is checking.\n");
}

TEST_F(OrdersTest, RefusalArrivesAsPlainText) {
  auto [remove, order] = Give("follower remove hostC:1");
  EXPECT_EQ(order.kind, Order::Kind::kRemove);
  order.on_done(absl::UnavailableError("cause \x1b[2J\xff.\nRemedy."));
  EXPECT_EQ(remove.Ends(kExitFailed), "mvxctl: cause \\x1b[2J\\xff.\nRemedy.\n");
}

TEST_F(OrdersTest, OrderBeforeTheStartIsRefused) {
  EXPECT_THAT(Start("follower add hostC").Ends(kExitFailed), HasSubstr("has not started"));
}

TEST_F(OrdersTest, EndOfTheRunEndsAnOrderThatTheLinkStillHolds) {
  auto [add, order] = Give("follower add hostC");
  port_.reset();
  EXPECT_THAT(add.Ends(kExitFailed), HasSubstr("lost the leader at " + socket_));
  order.on_progress({});
  order.on_done(absl::OkStatus());
}

TEST_F(OrdersTest, CrowdDoesNotDisplaceAnOrder) {
  auto [add, order] = Give("follower add hostC");
  std::vector<UniqueFd> crowd;
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 30; ++i) crowd.push_back(ConnectToControlSocket(socket_).value());
    Start("status").Ends(0);
  }
  order.on_done(absl::OkStatus());
  EXPECT_EQ(add.Ends(0), "hostC is checking.\n");
}

TEST_F(OrdersTest, StatusShowsAFollowersTextAsPlainText) {
  stats_->Update([](Report& run) {
    FollowerReport& follower = *run.add_followers();
    follower.set_address("hostC:7410");
    follower.set_state(FollowerReport::DIVERGED);
    follower.mutable_divergence()->set_syscall("write\x1b");
    follower.set_join_problem("no\x1b[2J\nroom");
  });
  const std::string table = Start("status").Ends(0);
  EXPECT_THAT(table, HasSubstr("cannot join: no\\x1b[2J room\n"));
  EXPECT_THAT(table, HasSubstr("in write\\x1b\n"));
  EXPECT_THAT(Start("status --json").Ends(0), Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace mvx
