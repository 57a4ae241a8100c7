#include "follower/link/stream.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <memory>

#include "agents/abi/proof.h"
#include "kernel/marshal/outcome.h"
#include "proto/record.h"

namespace mvx {
namespace {

std::string Close(uint64_t fd) {
  std::string record(sizeof(RecordHeader) + 8, '\0');
  Store(record.data(), RecordHeader{.size = 16, .number = SYS_close, .arg_count = 1});
  Store(&record[sizeof(RecordHeader)], fd);
  return record;
}

std::string Returned(int64_t value) {
  std::string record(sizeof(ResultHeader), '\0');
  FinishResult(reinterpret_cast<uint8_t*>(record.data()), 0, value, 0, 0, false);
  return record;
}

class StreamTest : public testing::Test {
 protected:
  StreamTest() { stream_.Attach(slot_.get()); }

  void FromAgent(const std::string& records, uint64_t batch = 1) {
    wire::Chunk chunk;
    chunk.set_records(records);
    stream_.Add(chunk, batch);
  }
  void FromMonitor(const std::string& entry, uint64_t batch = 1) {
    wire::Chunk chunk;
    chunk.mutable_event()->set_entry(entry);
    stream_.Add(chunk, batch);
  }
  // Plays the agent: takes all that is in the ring.
  std::string Consume() {
    stream_.Sync();
    Ring& ring = slot_->ring;
    std::string bytes(ring.written - ring.consumed, '\0');
    ring.CopyOut(ring.consumed, bytes.data(), bytes.size());
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = Load<RecordHeader>(&bytes[at]).size;
      Claim(bytes.substr(at, size));
    }
    stream_.Sync();
    return bytes;
  }
  void Claim(const std::string& record) {
    const uint64_t proof = ProofOf(record.data(), record.size());
    slot_->ring.CopyIn(slot_->ring.consumed.fetch_add(record.size()), &proof, sizeof proof);
  }

  const std::unique_ptr<Slot> slot_ = std::make_unique<Slot>();
  Stream stream_;
};

TEST_F(StreamTest, RecordsBeforeAMeetingAreLeftToTheMonitor) {
  FromAgent(Close(1));
  FromAgent(Close(2));
  wire::Chunk chunk;
  chunk.mutable_event()->mutable_meeting();
  stream_.Add(chunk, 1);
  EXPECT_EQ(Consume(), Close(1));
  EXPECT_EQ(slot_->attention, 1);
  EXPECT_EQ(stream_.record(), Close(2));
  stream_.Pop();
  EXPECT_TRUE(stream_.has_meeting());
}

TEST_F(StreamTest, MonitorsEventsNeverEnterTheRing) {
  FromAgent(Close(1), 1);
  FromMonitor(Close(2), 2);
  FromAgent(Close(3), 3);
  EXPECT_EQ(Consume(), Close(1));
  EXPECT_EQ(Consume(), "");
  EXPECT_EQ(slot_->attention, 1);
  ASSERT_NE(stream_.event(), nullptr);
  EXPECT_EQ(stream_.batch(), 2);
  EXPECT_EQ(stream_.record(), Close(2));

  stream_.Pop();
  EXPECT_EQ(Consume(), Close(3));
  EXPECT_EQ(slot_->attention, 0);
  EXPECT_TRUE(stream_.empty());
}

TEST_F(StreamTest, VariantCanNeitherSkipAheadNorGoBack) {
  FromAgent(Close(1) + Close(2));
  FromMonitor(Close(3));
  FromAgent(Close(4));
  stream_.Sync();
  Claim(Close(1));
  for (const uint64_t claim : {16, 0, 48}) {
    slot_->ring.consumed = claim;
    stream_.Sync();
    EXPECT_EQ(stream_.record(), Close(2)) << claim;
    EXPECT_EQ(stream_.has_false_claim(), claim == 48);
  }
}

TEST_F(StreamTest, ClaimCountsOnlyWithTheProofOfThatRecord) {
  FromAgent(Close(1) + Close(2));
  stream_.Sync();
  Claim(Close(1));
  Claim(Close(3));
  stream_.Sync();
  EXPECT_EQ(stream_.record(), Close(2));
  EXPECT_TRUE(stream_.has_false_claim());
}

TEST_F(StreamTest, MoreThanARingfulArrivesInOrder) {
  std::string sent;
  for (uint64_t chunk = 0; chunk < 10; ++chunk) {
    std::string records;
    while (records.size() < Ring::kCapacity * 3 / 10)
      records += Close(sent.size() + records.size());
    FromAgent(records);
    sent += records;
  }
  stream_.Sync();
  EXPECT_TRUE(stream_.starved());
  std::string received;
  for (int round = 0; round < 10; ++round) received += Consume();
  EXPECT_TRUE(received == sent);
  EXPECT_TRUE(stream_.empty());
}

TEST_F(StreamTest, MonitorTakesRecordsWhileTheAgentIsPaused) {
  stream_.set_paused(true);
  FromAgent(Close(1) + Close(2));
  EXPECT_EQ(Consume(), "");
  EXPECT_EQ(stream_.record(), Close(1));
  stream_.Pop();
  stream_.set_paused(false);
  EXPECT_EQ(Consume(), Close(2));
}

TEST_F(StreamTest, DamagedRecordIsNotHandedOut) {
  FromAgent(Close(1).substr(0, 12));
  EXPECT_EQ(stream_.record(), "");
}

TEST_F(StreamTest, RemembersTheLastVerifiedEvents) {
  for (uint64_t fd = 0; fd < 100; ++fd) FromAgent(Close(fd) + Returned(0));
  Consume();
  FromAgent(Close(100) + Returned(-EBADF) + Close(101));
  stream_.Pop();
  stream_.Pop();
  const std::vector<std::string> recent = stream_.Recent();
  ASSERT_EQ(recent.size(), 8);
  EXPECT_EQ(recent.front(), "close(93) = 0");
  EXPECT_EQ(recent.back(), "close(100) = -1 EBADF");
  EXPECT_EQ(stream_.DescribeNext(), "close(101)");
}

}  // namespace
}  // namespace mvx
