#include "leader/outputs/outbox.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace mvx {
namespace {

class OutboxTest : public testing::Test {
 protected:
  struct Link {
    std::shared_ptr<Outbox::Connection> connection;
    UniqueFd client;
    // Still open, as long as the connection is.
    int server = -1;
  };

  Link Connect() {
    const UniqueFd listener(socket(AF_INET, SOCK_STREAM, 0));
    UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
    const int small = 64 << 10;
    setsockopt(listener.get(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
    setsockopt(client.get(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    EXPECT_TRUE(bind(listener.get(), name, size) == 0 && listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), name, &size) == 0 &&
                connect(client.get(), name, size) == 0);
    const int server = accept(listener.get(), nullptr, nullptr);
    UniqueFd duplicate(server);
    return {outbox_.Open(++last_inode_, duplicate), std::move(client), server};
  }

  void Hold(const Link& link, std::string_view bytes, uint64_t batch) {
    outbox_.Hold(link.connection, bytes);
    outbox_.Assign(outbox_.unassigned(), batch);
  }

  // Ends early at the end of the stream, or at an error.
  static std::string Read(const Link& link, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(recv(link.client.get(), bytes.data(), size, MSG_WAITALL), 0));
    return bytes;
  }

  const std::unique_ptr<Bell> bell_ = *Bell::Create();
  Outbox outbox_{*bell_};
  ino_t last_inode_ = 0;
};

TEST_F(OutboxTest, SendsOnlyWhatIsVerified) {
  Link link = Connect();
  Hold(link, "one", 1);
  Hold(link, "two", 2);
  outbox_.Hold(link.connection, "unassigned");
  outbox_.Pump(0);
  EXPECT_EQ(link.connection->held(), 16);
  outbox_.Pump(1);
  outbox_.DropUnverified();
  link.connection = nullptr;
  EXPECT_EQ(Read(link, 100), "one");
}

TEST_F(OutboxTest, BytesAfterTheSealWaitForALaterBatch) {
  const Link link = Connect();
  outbox_.Hold(link.connection, "early");
  const size_t count = outbox_.unassigned();
  outbox_.Seal();
  outbox_.Hold(link.connection, "late");
  outbox_.Assign(count, 1);
  outbox_.Pump(99);
  EXPECT_EQ(link.connection->held(), 4);
}

TEST_F(OutboxTest, SlowClientDelaysNoOtherAndGetsAllBeforeTheShutdown) {
  const Link slow = Connect();
  const Link quick = Connect();
  std::string sent;
  while (sent.size() < Outbox::kConnectionLimit) sent += std::to_string(sent.size());
  Hold(slow, sent, 1);
  EXPECT_FALSE(outbox_.HasRoom(*slow.connection, 1));
  outbox_.HoldShutdown(slow.connection);
  Hold(quick, "quick", 1);
  outbox_.Pump(1);
  EXPECT_TRUE(slow.connection->blocked());
  EXPECT_EQ(Read(quick, 5), "quick");

  std::string received;
  std::thread reader([&] { received = Read(slow, sent.size() + 1); });
  while (!outbox_.empty()) {
    const uint32_t count = bell_->Count();
    outbox_.Pump(1);
    if (!outbox_.empty()) bell_->Wait(count, RunPage::kAsleep, std::chrono::hours(1));
  }
  reader.join();
  EXPECT_TRUE(received == sent);
}

TEST_F(OutboxTest, KeepsAResetForTheProgram) {
  Link link = Connect();
  DescriptorHint hint = {DescriptorHint::kKnown, 0, 0};
  Outbox::Reference reference(link.connection, hint);
  reference.Grant(7);
  EXPECT_EQ(hint.owner, 7);
  const linger reset = {1, 0};
  setsockopt(link.client.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  link.client.Reset();
  pollfd broken = {link.server, 0, 0};
  ASSERT_EQ(poll(&broken, 1, -1), 1);

  Hold(link, "lost", 1);
  outbox_.Pump(1);
  EXPECT_NE(hint.owner, 7);
  EXPECT_EQ(hint.flags, DescriptorHint::kQueued);
  EXPECT_TRUE(link.connection->empty() && !link.connection->open());
  EXPECT_EQ(link.connection->TakeError(), ECONNRESET);
  EXPECT_EQ(link.connection->TakeError(), 0);
}

TEST_F(OutboxTest, GivesUpOnAStalledClientOnceTheProgramHas) {
  Link link = Connect();
  DescriptorHint hint = {};
  std::optional<Outbox::Reference> reference(std::in_place, link.connection, hint);
  Hold(link, std::string(Outbox::kConnectionLimit, '.'), 1);
  outbox_.Pump(1);
  outbox_.DropStalled(std::chrono::nanoseconds(1));
  EXPECT_FALSE(outbox_.empty());

  reference.reset();
  link.connection = nullptr;
  outbox_.DropStalled({});
  EXPECT_TRUE(outbox_.empty());
  char bytes[4096];
  ssize_t size = 0;
  while ((size = read(link.client.get(), bytes, sizeof bytes)) > 0) continue;
  EXPECT_TRUE(size < 0 && errno == ECONNRESET);
}

TEST_F(OutboxTest, TakesConnectedTcpSocketsOnly) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  for (const int fd : {ends[0], ends[1], socket(AF_INET, SOCK_STREAM, 0)}) {
    UniqueFd other(fd);
    EXPECT_EQ(outbox_.Open(1, other), nullptr);
  }
}

}  // namespace
}  // namespace mvx
