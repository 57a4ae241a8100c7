#include "proto/repeats.h"

#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "proto/record.h"
#include "proto/ring.h"

namespace mvx {

namespace {

std::string Noise(std::mt19937& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string Record(uint8_t flags, const std::string& body) {
  std::string record = std::string(sizeof(RecordHeader), '\0') + body;
  Store(record.data(), RecordHeader{.size = static_cast<uint32_t>(record.size()), .flags = flags});
  return record;
}

std::string Read(const std::string& data) {
  return Record(RecordHeader::kResult, std::string(12, '\0') + data);
}

std::string HeldSend(uint64_t address, const std::string& data) {
  std::string blob(sizeof(BlobHeader), '\0');
  Store(blob.data(), BlobHeader{.address = address,
                                .size = static_cast<uint32_t>(data.size()),
                                .encoding = BlobHeader::kWhole});
  return Record(RecordHeader::kHeld, blob + data);
}

class RepeatsTest : public testing::Test {
 protected:
  // Checks that the records arrive as they were, and returns how many bytes travelled.
  size_t Carry(const std::string& records) {
    wire::Chunk chunk;
    chunk.set_records(records);
    remover_.Shorten(chunk);
    const size_t size = chunk.ByteSizeLong();
    EXPECT_TRUE(restorer_.Restore(chunk));
    EXPECT_TRUE(chunk.records() == records);
    EXPECT_EQ(chunk.repeats_size(), 0);
    return size;
  }

  std::mt19937 random_{1};
  RepeatRemover remover_;
  RepeatRestorer restorer_;
};

TEST_F(RepeatsTest, DataThatComesAThirdTimeDoesNotTravel) {
  const std::string page = Noise(random_, 4096);
  EXPECT_GT(Carry(Read(page) + HeldSend(1, page)), 2 * page.size());
  EXPECT_GT(Carry(Read(page) + HeldSend(2, page)), 2 * page.size());
  EXPECT_LT(Carry(Read(page) + HeldSend(3, page)), 100);
}

TEST_F(RepeatsTest, OneChangedByteTravelsWithItsWholePiece) {
  std::string page = Noise(random_, 4096);
  Carry(HeldSend(1, page) + HeldSend(1, page));
  page[1000] ^= 1;
  EXPECT_GT(Carry(HeldSend(1, page)), page.size());
}

TEST_F(RepeatsTest, AnyRecordsArriveAsTheyWere) {
  std::vector<std::string> pages;
  for (int i = 0; i < 400; ++i)
    pages.push_back(Noise(random_, random_() % (i % 20 == 0 ? 90'000 : 2000)));
  for (int round = 0; round < 500; ++round) {
    std::string records;
    for (int i = 0; i < 10; ++i) {
      std::string& page = pages[random_() % (round % 2 == 0 ? 5 : pages.size())];
      if (!page.empty() && random_() % 8 == 0) ++page[random_() % page.size()];
      const std::string forms[] = {Read(page), HeldSend(i, page), Record(random_(), page)};
      records += forms[random_() % std::size(forms)];
    }
    Carry(records);
  }
}

TEST_F(RepeatsTest, RefusesDamagedRepeats) {
  const auto restores = [this](uint32_t offset, uint32_t shelf, uint32_t keep, size_t times = 1) {
    wire::Chunk chunk;
    chunk.set_records(std::string(2 * kShelfSize, 'x'));
    for (size_t i = 0; i < times; ++i) {
      wire::Repeat& repeat = *chunk.add_repeats();
      repeat.set_offset(offset);
      repeat.set_shelf(shelf);
      repeat.set_keep(keep);
    }
    return restorer_.Restore(chunk);
  };
  EXPECT_FALSE(restores(0, 0, 0));
  EXPECT_FALSE(restores(0, kShelfCount, 1));
  EXPECT_FALSE(restores(0, 0, kShelfSize + 1));
  EXPECT_FALSE(restores(2 * kShelfSize, 0, 1));
  EXPECT_FALSE(restores(UINT32_MAX, 0, 1));
  EXPECT_FALSE(restores(0, 0, 1, 2));
  EXPECT_TRUE(restores(0, 0, kShelfSize));
  EXPECT_TRUE(restores(0, 0, 0));
  EXPECT_FALSE(restores(0, 0, 0, Ring::kCapacity / kShelfSize));
}

}  // namespace

}  // namespace mvx
