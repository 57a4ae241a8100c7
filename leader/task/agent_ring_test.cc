#include "leader/task/agent_ring.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <memory>
#include <random>
#include <vector>

namespace mvx {
namespace {

using testing::ElementsAre;

std::string Record(uint8_t flags, const std::string& body = "") {
  std::string record(sizeof(RecordHeader), '\0');
  const auto size = static_cast<uint32_t>(record.size() + body.size());
  Store(record.data(), RecordHeader{.size = size, .flags = flags});
  return record + body;
}

class AgentRingTest : public testing::Test {
 protected:
  void Publish(const std::string& bytes) {
    ring_->CopyIn(ring_->written, bytes.data(), bytes.size());
    ring_->written += bytes.size();
  }

  std::optional<AgentRing::Records> Drain() {
    return end_.Drain(*ring_, [this](const AgentRecord& record) {
      kinds_.push_back(record.kind);
      if (record.header.flags & RecordHeader::kHeld) file_data_.emplace_back(record.file_data);
      return accepts_;
    });
  }

  const std::unique_ptr<Ring> ring_ = std::make_unique<Ring>();
  AgentRing end_;
  bool accepts_ = true;
  std::vector<AgentRecord::Kind> kinds_;
  std::vector<std::string> file_data_;
};

TEST_F(AgentRingTest, PassesOnEachKindOfRecord) {
  const std::string all = Record(RecordHeader::kYields, "a") + Record(RecordHeader::kResult, "b") +
                          Record(RecordHeader::kSync) + Record(RecordHeader::kShm, "c");
  EXPECT_FALSE(end_.HasNews(*ring_));
  Publish(all);
  EXPECT_TRUE(end_.HasNews(*ring_));
  const AgentRing::Records records = Drain().value();
  EXPECT_EQ(records.bytes, all);
  EXPECT_EQ(records.count, 4);
  EXPECT_THAT(kinds_, ElementsAre(AgentRecord::kEntry, AgentRecord::kResult, AgentRecord::kSyncOp,
                                  AgentRecord::kAccess));
  EXPECT_FALSE(end_.HasNews(*ring_));
}

TEST_F(AgentRingTest, FileDataGoesToTheNextHeldSendAndNotToFollowers) {
  const std::string send = Record(RecordHeader::kHeld, "args");
  Publish(Record(RecordHeader::kFileData, "page"));
  EXPECT_EQ(Drain().value().count, 0);
  Publish(send + send + Record(RecordHeader::kFileData, "more") + send);
  EXPECT_EQ(Drain().value().bytes, send + send + send);
  EXPECT_THAT(file_data_, ElementsAre("page", "", "more"));
}

TEST_F(AgentRingTest, UndoNoteComesWithItsWriteAndStaysOnTheLeader) {
  std::string write = Record(0, "args");
  Store(&write[offsetof(RecordHeader, number)], uint16_t{SYS_write});
  Publish(write);
  ASSERT_TRUE(Drain());
  Publish(Record(RecordHeader::kUndoNote, "old bytes"));
  std::string entry;
  const auto keep_entry = [&](const AgentRecord& record) {
    entry = record.entry;
    return record.kind == AgentRecord::kUndoNote;
  };
  EXPECT_EQ(end_.Drain(*ring_, keep_entry).value().bytes, "");
  EXPECT_EQ(entry, write);
}

TEST_F(AgentRingTest, GivesRoomBackOnlyWhenTold) {
  Publish(Record(0));
  ASSERT_TRUE(Drain());
  EXPECT_TRUE(end_.withholds_room());
  EXPECT_EQ(ring_->consumed, 0);
  end_.Free(*ring_);
  EXPECT_FALSE(end_.withholds_room());
  EXPECT_EQ(ring_->consumed, sizeof(RecordHeader));
}

TEST_F(AgentRingTest, RecordsWrapAroundTheRingsEnd) {
  const std::string record = Record(0, std::string(5000, 'x') + "end");
  while (ring_->written < 2 * Ring::kCapacity) {
    Publish(record);
    ASSERT_EQ(Drain().value().bytes, record);
    end_.Free(*ring_);
  }
}

TEST_F(AgentRingTest, RefusesMoreThanTheRoomThatItGaveBack) {
  const std::string record = Record(0, std::string(4096 - sizeof(RecordHeader), 'x'));
  while (ring_->written < Ring::kCapacity) {
    Publish(record);
    ASSERT_TRUE(Drain());
  }
  ring_->consumed = ring_->written.load();  // The program's own claim counts for nothing.
  Publish(record);
  EXPECT_FALSE(Drain());
}

TEST_F(AgentRingTest, RefusesAPositionThatGoesBack) {
  Publish(Record(0) + Record(0));
  ASSERT_TRUE(Drain());
  ring_->written = sizeof(RecordHeader);
  EXPECT_FALSE(Drain());
}

TEST_F(AgentRingTest, RefusesWhatNoAgentWrites) {
  const std::string whole = Record(0, "body");
  for (const std::string& bytes :
       {whole.substr(0, 3), whole.substr(0, whole.size() - 1), std::string(8, '\0'),
        Record(0, std::string(kMaxAgentRecord, 'x')), Record(RecordHeader::kAttention),
        Record(RecordHeader::kStrongDigest)}) {
    Publish(bytes);
    EXPECT_FALSE(Drain()) << bytes.size();
  }
  EXPECT_THAT(kinds_, ElementsAre());
}

TEST_F(AgentRingTest, RefusesWhatItsReaderRefuses) {
  accepts_ = false;
  Publish(Record(0));
  EXPECT_FALSE(Drain());
}

TEST_F(AgentRingTest, WhateverItAcceptsIsWholeRecords) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes;
    for (int i = 0; i < 3; ++i) bytes += Record(1 << random() % 3, std::string(random() % 9, 'x'));
    bytes[random() % bytes.size()] = static_cast<char>(random());
    Publish(bytes);
    const std::optional<AgentRing::Records> records = Drain();
    end_.Free(*ring_);
    if (!records) continue;
    ++accepted;
    size_t at = 0;
    for (uint64_t i = 0; i < records->count; ++i)
      at += Load<RecordHeader>(&records->bytes[at]).size;
    ASSERT_EQ(at, records->bytes.size());
  }
  EXPECT_GT(accepted, 500);
  EXPECT_LT(accepted, 1800);
}

}  // namespace
}  // namespace mvx
