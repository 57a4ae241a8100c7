#include "proto/transport/rdma/ring_reader.h"

#include <cstring>
#include <string>

#include "gtest/gtest.h"

namespace mvx::rdma {
namespace {

constexpr char kText[] = "the program's input";

class RingReaderTest : public testing::Test {
 protected:
  // Seals a frame for `position`, and puts it at the start of the ring.
  void Put(uint64_t position, FrameHeader header = {FrameKind::kLast, sizeof(kText) - 1, 0, 7}) {
    ASSERT_TRUE(Cipher(keys_.piece)
                    .Seal(header.piece_nonce, {}, kText, &ring_[sizeof(header)], header.piece_tag));
    ASSERT_TRUE(
        Cipher(keys_.header).Seal(position / kFrameUnit, header.fields(), {}, nullptr, header.tag));
    std::memcpy(ring_.data(), &header, sizeof(header));
  }

  bool Refused() { return absl::IsDataLoss(RingReader(ring_.data(), keys_).Read().status()); }

  FrameKeys keys_ = {RandomKey().value(), RandomKey().value()};
  std::string ring_ = std::string(kRingMemorySize, '\0');
};

TEST_F(RingReaderTest, DecryptsAFrame) {
  Put(0);
  EXPECT_EQ(ring_.find(kText), std::string::npos);
  RingReader reader(ring_.data(), keys_);
  ASSERT_EQ(reader.Read().status(), absl::OkStatus());
  EXPECT_EQ(reader.TakeMessage(), kText);
  EXPECT_EQ(reader.position(), kFrameUnit);
}

TEST_F(RingReaderTest, RefusesAChangeToAnyByte) {
  Put(0);
  for (size_t i = 0; i < sizeof(FrameHeader) + sizeof(kText) - 1; ++i) {
    ring_[i] ^= 1;
    EXPECT_TRUE(Refused()) << i;
    ring_[i] ^= 1;
  }
}

TEST_F(RingReaderTest, RefusesAFrameFromAnotherLap) {
  Put(kRingSize);
  EXPECT_TRUE(Refused());
}

TEST_F(RingReaderTest, RefusesAFrameFromAnotherConnection) {
  Put(0);
  keys_.header = RandomKey().value();
  EXPECT_TRUE(Refused());
}

TEST_F(RingReaderTest, RefusesAMalformedFrameInTheClear) {
  for (const FrameHeader& header : {FrameHeader{}, FrameHeader{FrameKind::kLast, kMaxPieceSize + 1},
                                    FrameHeader{FrameKind::kCredit, 1}}) {
    Put(0, header);
    EXPECT_FALSE(RingReader(ring_.data(), std::nullopt).Read().ok());
  }
}

TEST(CipherTest, OpensWhatWasSealedUnderAnyEpochInAnyOrder) {
  const Key key = RandomKey().value();
  Cipher opener(key);
  for (const uint64_t nonce : {uint64_t{1} << 40, uint64_t{1}, uint64_t{1} << 24}) {
    std::string text = kText;
    Tag tag;
    ASSERT_TRUE(Cipher(key).Seal(nonce, {}, kText, text.data(), tag));
    EXPECT_TRUE(opener.Open(nonce, {}, text, tag));
    EXPECT_EQ(text, kText);
  }
}

}  // namespace
}  // namespace mvx::rdma
