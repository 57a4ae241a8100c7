#include "leader/outputs/outbox.h"

#include <fcntl.h>
#include <gmock/gmock.h>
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
    std::shared_ptr<Queue> queue;
    std::unique_ptr<QueueReference> reference;
  };

  std::shared_ptr<Queue> Open(int fd) {
    return files_.Identify(getpid(), getpid(), fd)->OpenQueue();
  }

  Link Connect() {
    Link link;
    link.queue = Open(link.server.get());
    link.reference = std::make_unique<QueueReference>(link.queue, hints_, link.server.get());
    return link;
  }

  void Hold(const Link& link, std::string_view bytes, uint64_t batch) {
    outbox_.Hold(link.queue, {.bytes = std::string(bytes)});
    outbox_.Assign(outbox_.unassigned(), batch);
  }

  const std::unique_ptr<Bell> bell_ = *Bell::Create();
  RunFiles files_ = {RunBoundary({}, ThisProcess()), Outbox(*bell_), true};
  Outbox& outbox_ = files_.outbox;
  const std::unique_ptr<ProcessPage> page_ = std::make_unique<ProcessPage>();
  Hints hints_{*page_};
};

TEST_F(OutboxTest, SendsOnlyWhatIsVerified) {
  Link link = Connect();
  Hold(link, "one", 1);
  Hold(link, "two", 2);
  outbox_.Hold(link.queue, {.bytes = "unassigned"});
  outbox_.Pump(0);
  EXPECT_EQ(link.queue->held(), 16);
  outbox_.Pump(1);
  link.reference = nullptr;
  link.queue = nullptr;
  link.server.Reset();
  outbox_.Finish(1, /*halted=*/true, [](auto) { return true; });
  EXPECT_EQ(link.Read(3), "one");
  EXPECT_TRUE(link.WasReset());
}

TEST_F(OutboxTest, BytesAfterTheSealWaitForALaterBatch) {
  const Link link = Connect();
  outbox_.Hold(link.queue, {.bytes = "early"});
  const size_t count = outbox_.unassigned();
  outbox_.Seal();
  outbox_.Hold(link.queue, {.bytes = "late"});
  outbox_.Assign(count, 1);
  outbox_.Pump(99);
  EXPECT_EQ(link.queue->held(), 4);
}

TEST_F(OutboxTest, SlowClientDelaysNoOtherAndGetsAllBeforeTheShutdown) {
  const Link slow = Connect();
  const Link quick = Connect();
  std::string sent;
  while (sent.size() < Queue::kLimit) sent += std::to_string(sent.size());
  Hold(slow, sent, 1);
  EXPECT_EQ(outbox_.RoomIn(*slow.queue, /*blocks=*/true), 0);
  outbox_.Hold(slow.queue, {.kind = Message::kEnd});
  Hold(quick, "quick", 1);
  outbox_.Pump(1);
  EXPECT_EQ(slow.queue->state(), Queue::State::kFull);
  EXPECT_EQ(quick.Read(5), "quick");

  std::string received;
  std::thread reader([&] { received = slow.Read(sent.size() + 1); });
  while (!slow.queue->empty()) {
    const uint32_t count = bell_->Count();
    outbox_.Pump(1);
    if (!slow.queue->empty()) bell_->Wait(count, RunPage::kAsleep, std::chrono::hours(1));
  }
  reader.join();
  EXPECT_TRUE(received == sent);
}

TEST_F(OutboxTest, KeepsAResetForTheProgram) {
  Link link = Connect();
  const DescriptorHint& hint = page_->hints[link.server.get()];
  hints_.Set(link.server.get(), {.exists = true}, DescriptorHint::kQueued);
  link.reference->Grant(7, 100, /*blocks=*/false);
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

TEST_F(OutboxTest, TakesNoMoreThanTheSocketWould) {
  const Link link = Connect();
  const std::string piece(1000, '.');
  while (outbox_.RoomIn(*link.queue, /*blocks=*/true) >= piece.size()) {
    Hold(link, piece, 1);
    outbox_.Pump(1);
    ASSERT_TRUE(link.queue->empty());
  }
}

TEST_F(OutboxTest, KernelGetsTheRestOnceTheProgramHasLetGo) {
  Link link = Connect();
  const std::string sent(300 << 10, '.');
  Hold(link, sent, 1);
  outbox_.Pump(1);
  ASSERT_EQ(link.queue->state(), Queue::State::kFull);
  link.reference = nullptr;
  EXPECT_TRUE(link.queue->empty());
  link.queue = nullptr;
  link.server.Reset();
  EXPECT_EQ(link.Read(sent.size() + 1).size(), sent.size());
}

TEST_F(OutboxTest, StalledPeersLeaveEachOtherQueueSomeRoom) {
  const Link healthy = Connect();
  std::vector<Link> stalled;
  while (stalled.size() < 2 * Outbox::kBacklogLimit / Queue::kLimit) {
    stalled.push_back(Connect());
    Hold(stalled.back(), std::string(Queue::kLimit, '.'), 1);
    outbox_.Pump(1);
  }
  EXPECT_EQ(bell_->page().queues_full, 0);
  EXPECT_EQ(outbox_.RoomIn(*healthy.queue, /*blocks=*/false), Outbox::kCrowdedQueueLimit);
}

TEST_F(OutboxTest, SmallMessageWaitsUntilAnUploadHasArrived) {
  Link link = Connect();
  const std::string piece(4096, '.');
  size_t uploaded = 0;
  for (ssize_t size;
       (size = send(link.client.get(), piece.data(), piece.size(), MSG_DONTWAIT)) > 0;)
    uploaded += size;
  link.client.Reset();
  Hold(link, "ticket", 1);
  outbox_.Pump(1);
  EXPECT_TRUE(outbox_.polls());
  std::string received(uploaded + 1, '\0');
  EXPECT_EQ(recv(link.server.get(), received.data(), received.size(), MSG_WAITALL), uploaded);
  while (!link.queue->empty()) outbox_.Pump(1);
}

TEST_F(OutboxTest, SaysWhatItLosesWhenItIsToldToEnd) {
  const UniqueFd far(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(far.get()), 0);
  const UniqueFd terminal(open(ptsname(far.get()), O_WRONLY | O_NOCTTY));
  const std::shared_ptr<Queue> queue = Open(terminal.get());
  ASSERT_NE(queue, nullptr);
  outbox_.Hold(queue, {.bytes = std::string(Queue::kLimit, '.')});
  outbox_.Assign(1, 1);
  outbox_.Finish(1, /*halted=*/false, [](auto) { return false; });
  EXPECT_THAT(outbox_.loss(), testing::HasSubstr(ptsname(far.get())));
}

TEST_F(OutboxTest, TakesNoSocketWithoutAPeerOrWithOneInTheRun) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  for (const int fd : {ends[0], ends[1], socket(AF_INET, SOCK_STREAM, 0),
                       socket(AF_UNIX, SOCK_STREAM, 0), socket(AF_INET, SOCK_DGRAM, 0)}) {
    const UniqueFd other(fd);
    EXPECT_EQ(Open(fd), nullptr);
  }
}

}  // namespace
}  // namespace mvx
