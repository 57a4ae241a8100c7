#include "proto/transport/grpc_parts.h"

#include <memory>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/transport/grpc_testing.h"

namespace mvx {
namespace {

using namespace std::string_literals;

std::string TakeAll(PartWriter& writer) {
  std::string stream;
  for (char byte = 0; writer.Take({&byte, 1}) == 1;) stream += byte;
  return stream;
}

TEST(PartWriterTest, HoldsAllButTheWelcomeUntilItKnowsTheFraming) {
  for (const Framing framing : {Framing::kProtobuf, Framing::kPlain}) {
    PartWriter writer;
    writer.Add(PartKind::kWelcome);
    writer.Add(PartKind::kLast, std::make_shared<const std::string>("xy"));
    writer.Add(PartKind::kNegotiation, std::make_shared<const std::string>("z"));
    writer.Add(PartKind::kGoodbye);
    EXPECT_EQ(TakeAll(writer), Prefixed("\x40\1"));
    EXPECT_EQ(writer.backlog(), 3);

    writer.set_framing(framing);
    EXPECT_EQ(TakeAll(writer), framing == Framing::kProtobuf
                                   ? Prefixed("\x4a\2xy") + Prefixed("\x62\1z")
                                   : Prefixed("xy\3") + Prefixed("z\3") + Prefixed("\4"));
    EXPECT_EQ(writer.ended(), framing == Framing::kProtobuf);
    EXPECT_TRUE(writer.empty());
  }
}

TEST(PartReaderTest, KnowsAnOlderPeerByItsFirstPart) {
  // A welcome, a goodbye, an offer of RDMA, a Hello, a Goodbye and a Resume.
  for (const std::string& first : {"\1"s, "\4"s, "\0\3"s, "\x0a\0\3"s, "\x22\0\3"s, "\x2a\0\3"s}) {
    PartReader reader;
    ASSERT_EQ(reader.Add(Prefixed(first) + Prefixed("\x4a\1\3")), absl::OkStatus());
    EXPECT_EQ(reader.framing(), Framing::kPlain);
    EXPECT_EQ(reader.complete().back().message, "\x4a\1");
  }
}

TEST(PartReaderTest, JoinsPiecesAndTakesAPaddedLength) {
  PartReader reader;
  ASSERT_EQ(reader.Add(Prefixed("\x52\1x") + Prefixed("\x52\0"s) + Prefixed("\x5a\x81\0y"s)),
            absl::OkStatus());
  ASSERT_EQ(reader.complete().size(), 1);
  EXPECT_EQ(reader.complete().front().message, "xy");
}

TEST(PartReaderTest, RefusesWhatIsNotExactlyOneKnownField) {
  for (const std::string& stream :
       {Prefixed(""), Prefixed("J"), Prefixed("\x4a\x80"), Prefixed("\x4a\2x"),
        Prefixed("\x4a\1x\x4a\1y"), Prefixed("\x6a\1x"), Prefixed("\x40\0"s), Prefixed("\x40\1x"),
        Prefixed("\x4a\x80\x80\x80\x80\x80\0"s), Prefixed("\x52\1x") + Prefixed("\x4a\1y"),
        Prefixed("\x4a\0"s) + Prefixed("x\3"), "\2\0\0\0\2\x4a\0"s}) {
    EXPECT_TRUE(absl::IsDataLoss(PartReader().Add(stream))) << testing::PrintToString(stream);
  }
  EXPECT_TRUE(absl::IsUnimplemented(PartReader().Add("\1\0\0\0\2"s)));
}

TEST(PartReaderTest, TakesAMessageUpToTheLimit) {
  const auto announce = [](uint32_t size) {
    std::string head = '\0' + BigEndian(6 + size) + 'J';
    for (int shift = 0; shift < 28; shift += 7) head += static_cast<char>(size >> shift | 0x80);
    return head + static_cast<char>(size >> 28);
  };
  EXPECT_EQ(PartReader().Add(announce(kMaxMessageSize)), absl::OkStatus());
  EXPECT_THAT(PartReader().Add(announce(kMaxMessageSize + 1)).ToString(),
              testing::HasSubstr("oversized"));
}

TEST(PartReaderTest, AnEndWithinAMessageIsNoGoodbye) {
  for (const std::string& stream :
       {"\0"s, Prefixed("\x4a\2xy").substr(0, 8), Prefixed("\x52\1x")}) {
    PartReader reader;
    ASSERT_EQ(reader.Add(stream), absl::OkStatus());
    EXPECT_TRUE(absl::IsDataLoss(reader.End()));
    EXPECT_TRUE(reader.complete().empty());
  }
}

}  // namespace
}  // namespace mvx
