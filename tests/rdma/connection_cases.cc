// What happens below the channel, on a real device: who may connect, and what is in the ring.

#include <sys/socket.h>

#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/transport/rdma/prelude.h"
#include "proto/transport/rdma/rdma_channel.h"
#include "proto/transport/rdma/rendezvous.h"
#include "proto/transport/socket_channel.h"
#include "tests/rdma/device.h"

namespace mvx::rdma {
namespace {

constexpr char kSecretInput[] = "the program's secret input";

absl::StatusOr<std::unique_ptr<Connection>> Call(const Endpoint& endpoint, const Key& secret) {
  return Dial(endpoint, DeviceUnderTest(), secret, absl::Now() + kPatience);
}

auto AcceptLater(Listener listener, const Key& secret) {
  return std::async(std::launch::async, [listener = std::move(listener), secret]() mutable {
    return std::move(listener).Accept(secret, /*cancel=*/-1).value();
  });
}

Channel::Message Text(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
}

// Two connected ends, which a test may tamper with before it makes channels of them.
struct Link {
  Link() {
    Listener listener = Listener::Create(DeviceUnderTest()).value();
    const Endpoint endpoint = listener.endpoint();
    const Key secret = RandomKey().value();
    auto accepted = AcceptLater(std::move(listener), secret);
    ends[0] = Call(endpoint, secret).value();
    ends[1] = accepted.get();
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control);
    for (const int side : {0, 1}) keys[side] = {RandomKey().value(), ends[side]->pool().key()};
  }

  std::unique_ptr<Channel> Open(int side, bool encrypt = true) {
    std::optional<ChannelKeys> used;
    if (encrypt) used = {keys[side].header, keys[1 - side]};
    return MakeRdmaChannel(std::move(ends[side]), used,
                           MakeSocketChannel(UniqueFd(control[side])).value())
        .value();
  }

  std::unique_ptr<Connection> ends[2];
  FrameKeys keys[2];
  int control[2] = {-1, -1};
};

// A started channel that expects no message, and how it ends.
struct Doomed {
  explicit Doomed(std::unique_ptr<Channel> opened) : channel(std::move(opened)) {
    channel->Start({[](const std::string&) { ADD_FAILURE() << "a message was delivered"; },
                    [this](absl::Status reason) { closed.set_value(std::move(reason)); }});
  }

  std::string Reason() { return std::string(closed.get_future().get().message()); }

  std::promise<absl::Status> closed;
  std::unique_ptr<Channel> channel;
};

TEST(Connection, AWrongSecretIsRefusedAndTheRightOneWorksOnce) {
  Listener listener = Listener::Create(DeviceUnderTest()).value();
  const Endpoint endpoint = listener.endpoint();
  const Key secret = RandomKey().value();
  auto accepted = AcceptLater(std::move(listener), secret);
  const auto refusal = [&](const Key& shown) {
    return std::string(Call(endpoint, shown).status().message());
  };

  EXPECT_THAT(refusal(RandomKey().value()), testing::HasSubstr("refused"));
  const std::unique_ptr<Connection> near = Call(endpoint, secret).value();
  const std::unique_ptr<Connection> far = accepted.get();
  EXPECT_THAT(refusal(secret), testing::HasSubstr("refused"));
}

TEST(Connection, TheRingShowsAPayloadOnlyWithoutEncryption) {
  for (const bool encrypt : {true, false}) {
    Link link;
    const std::string_view ring(link.ends[1]->ring(), kRingMemorySize);
    Prelude near(link.Open(0, encrypt));
    Prelude far(link.Open(1, encrypt));
    near.Send(Text(kSecretInput));
    EXPECT_EQ(far.Receive(absl::InfiniteFuture()).value(), kSecretInput);
    EXPECT_EQ(ring.find(kSecretInput) == std::string_view::npos, encrypt);
  }
}

TEST(Connection, ADamagedPayloadIsRefused) {
  Link link;
  const Channel::Message message = Text(kSecretInput);
  // The channel will find this piece in the pool, and send it as it is.
  const_cast<char&>(link.ends[0]->pool().Stage(message, 0, /*encrypt=*/true)->bytes[3]) ^= 1;
  Doomed near(link.Open(0));
  Doomed far(link.Open(1));
  near.channel->Send(message);
  EXPECT_THAT(far.Reason(), testing::HasSubstr("damaged"));
}

TEST(Connection, AWriteOutsideTheRingPutsTheQueuePairInError) {
  Link link;
  RingAddress beyond = link.ends[1]->ring_address();
  beyond.address += kRingMemorySize;
  link.ends[0]->set_peer_ring(beyond);
  Doomed near(link.Open(0));
  Doomed far(link.Open(1));
  near.channel->Send(Text(kSecretInput));
  EXPECT_THAT(near.Reason(), testing::HasSubstr("the RDMA connection failed"));
}

TEST(Connection, OneRegisteredCopyServesAllFollowersWithOneWriteAPiece) {
  constexpr size_t kPieces = 3;
  Link links[3];
  SendPool& pool = links[0].ends[0]->pool();
  const uint64_t filled = pool.pieces_filled();
  const Channel::Message batch = Text(std::string(kPieces * kMaxPieceSize, 'x'));
  std::vector<std::unique_ptr<Prelude>> open;
  for (Link& link : links) {
    const Connection& connection = *link.ends[0];
    Prelude& near = *open.emplace_back(std::make_unique<Prelude>(link.Open(0)));
    Prelude& far = *open.emplace_back(std::make_unique<Prelude>(link.Open(1)));
    near.Send(batch);
    EXPECT_TRUE(far.Receive(absl::InfiniteFuture()).value() == *batch);
    EXPECT_EQ(connection.writes_posted(), kPieces);
  }
  EXPECT_EQ(pool.pieces_filled() - filled, kPieces);
}

TEST(Connection, AStalledFollowerDelaysNoOther) {
  Link stalled;
  Link healthy;
  Prelude to_stalled(stalled.Open(0));
  const std::unique_ptr<Channel> never_started = stalled.Open(1);
  Prelude near(healthy.Open(0));
  Prelude far(healthy.Open(1));
  for (char fill = 'a'; fill < 'i'; ++fill) {
    const Channel::Message batch = Text(std::string(kRingSize / 2, fill));
    to_stalled.Send(batch);
    near.Send(batch);
    EXPECT_TRUE(far.Receive(absl::InfiniteFuture()).value() == *batch);
  }
  EXPECT_GT(to_stalled.Backlog(), 0);
}

}  // namespace
}  // namespace mvx::rdma
