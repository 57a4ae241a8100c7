#include "proto/transport/socket_channel.h"

#include <sys/socket.h>

#include <future>
#include <string>

#include "base/files.h"
#include "gtest/gtest.h"
#include "proto/transport/channel_contract.h"

namespace mvx {
namespace {

ChannelPair ConnectLocally() {
  int ends[2] = {-1, -1};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
  return {MakeSocketChannel(UniqueFd(ends[0])).value(),
          MakeSocketChannel(UniqueFd(ends[1])).value()};
}

INSTANTIATE_TEST_SUITE_P(Local, ChannelContract, testing::Values(ConnectLocally));

TEST(SocketChannelTest, RefusesAnOversizedMessageByItsHeader) {
  int ends[2] = {-1, -1};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
  const UniqueFd peer(ends[0]);
  std::promise<absl::Status> closed;
  const std::unique_ptr<Channel> channel = MakeSocketChannel(UniqueFd(ends[1])).value();
  channel->Start({[](const std::string&) { ADD_FAILURE(); },
                  [&](const absl::Status& reason) { closed.set_value(reason); }});
  ASSERT_TRUE(WriteAll(peer.get(), "zzzz").ok());
  EXPECT_TRUE(absl::IsDataLoss(closed.get_future().get()));
}

}  // namespace
}  // namespace mvx
