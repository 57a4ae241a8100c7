#include "leader/outputs/outbox.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include "leader/outputs/file.h"
#include "leader/outputs/loopback_test.h"

namespace mvx {
namespace {

class OutboxTest : public testing::Test {
 protected:
  struct Link : Loopback {
    std::shared_ptr<Outbox::Queue> queue;
  };

  std::shared_ptr<Outbox::Queue> Open(int fd) {
    return files_.Identify(getpid(), getpid(), fd)->OpenQueue();
  }

  Link Connect() {
    Link link;
    link.queue = Open(link.server.get());
    return link;
  }

  void Hold(const Link& link, std::string_view bytes, uint64_t batch) {
    outbox_.Hold(link.queue, bytes);
    outbox_.Assign(outbox_.unassigned(), batch);
  }

  const std::unique_ptr<Bell> bell_ = *Bell::Create();
  RunFiles files_ = {RunBoundary({}), Outbox(*bell_), nullptr};
  Outbox& outbox_ = files_.outbox;
  const std::unique_ptr<ProcessPage> page_ = std::make_unique<ProcessPage>();
  Hints hints_{*page_};
};

TEST_F(OutboxTest, SendsOnlyWhatIsVerified) {
  Link link = Connect();
  Hold(link, "one", 1);
  Hold(link, "two", 2);
  outbox_.Hold(link.queue, "unassigned");
  outbox_.Pump(0);
  EXPECT_EQ(link.queue->held(), 16);
  outbox_.Pump(1);
  outbox_.DropUnverified();
  link.queue = nullptr;
  link.server.Reset();
  EXPECT_EQ(link.Read(100), "one");
}

TEST_F(OutboxTest, BytesAfterTheSealWaitForALaterBatch) {
  const Link link = Connect();
  outbox_.Hold(link.queue, "early");
  const size_t count = outbox_.unassigned();
  outbox_.Seal();
  outbox_.Hold(link.queue, "late");
  outbox_.Assign(count, 1);
  outbox_.Pump(99);
  EXPECT_EQ(link.queue->held(), 4);
}

TEST_F(OutboxTest, SlowClientDelaysNoOtherAndGetsAllBeforeTheShutdown) {
  const Link slow = Connect();
  const Link quick = Connect();
  std::string sent;
  while (sent.size() < Outbox::kQueueLimit) sent += std::to_string(sent.size());
  Hold(slow, sent, 1);
  EXPECT_EQ(outbox_.RoomIn(*slow.queue), 0);
  outbox_.HoldEnd(slow.queue);
  Hold(quick, "quick", 1);
  outbox_.Pump(1);
  EXPECT_TRUE(slow.queue->blocked());
  EXPECT_EQ(quick.Read(5), "quick");

  std::string received;
  std::thread reader([&] { received = slow.Read(sent.size() + 1); });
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
  const DescriptorHint& hint = page_->hints[3];
  hints_.Set(3, {.exists = true}, false);
  Outbox::Reference reference(link.queue, hints_, 3);
  reference.Grant(7);
  EXPECT_EQ(hint.owner, 7);
  link.ResetByClient();

  Hold(link, "lost", 1);
  outbox_.Pump(1);
  EXPECT_NE(hint.owner, 7);
  EXPECT_EQ(hint.flags, DescriptorHint::kQueued);
  EXPECT_TRUE(link.queue->empty() && !link.queue->open());
  EXPECT_EQ(link.queue->TakeError(), ECONNRESET);
  EXPECT_EQ(link.queue->TakeError(), 0);
}

TEST_F(OutboxTest, GivesUpOnAStalledClientOnceTheProgramHas) {
  Link link = Connect();
  std::optional<Outbox::Reference> reference(std::in_place, link.queue, hints_, 3);
  Hold(link, std::string(Outbox::kQueueLimit, '.'), 1);
  outbox_.Pump(1);
  outbox_.DropStalled(std::chrono::nanoseconds(1));
  EXPECT_FALSE(outbox_.empty());

  reference.reset();
  link.server.Reset();
  link.queue = nullptr;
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
    const UniqueFd other(fd);
    EXPECT_EQ(Open(fd), nullptr);
  }
}

}  // namespace
}  // namespace mvx
