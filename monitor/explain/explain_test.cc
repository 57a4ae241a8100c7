#include "monitor/explain/explain.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>

#include "absl/strings/str_cat.h"
#include "proto/record.h"

namespace mvx {
namespace {

constexpr uint64_t kLeadersMain = kCodeWindows.start + 0x1234'5678;
constexpr uint64_t kFollowersMain = kLeadersMain + 0x11 * kWindowSize;
constexpr uint64_t kCanary = 0x1122'3344'5566'7700;

Clues TestClues() {
  return {{kCodeWindows.start, kCodeWindows.start + 0x11 * kWindowSize},
          [](uint64_t address) { return address == kLeadersMain ? "main" : ""; },
          {kCanary, 0}};
}

template <typename T>
std::string Raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string Entry(uint16_t number, std::initializer_list<uint64_t> args,
                  const std::string& blobs = "") {
  std::string record =
      Raw(RecordHeader{.number = number, .arg_count = static_cast<uint8_t>(args.size())});
  for (const uint64_t arg : args) record += Raw(arg);
  return record + blobs;
}

std::string Write(const std::string& stored, uint32_t size, BlobHeader::Encoding encoding) {
  return Entry(
      SYS_write, {1, 0x1000, size},
      Raw(BlobHeader{.address = 0x1000, .size = size, .arg = 1, .encoding = encoding}) + stored);
}

wire::Divergence OfData(const std::string& leaders, const std::string& followers) {
  wire::Divergence divergence;
  ExplainData(leaders, followers, TestClues(), divergence);
  return divergence;
}

wire::Divergence OfEntries(const std::string& leaders, const std::string& followers) {
  wire::Divergence divergence;
  EXPECT_EQ(ExplainEntries(leaders, followers, TestClues(), divergence), std::nullopt);
  return divergence;
}

testing::AssertionResult Hints(const wire::Divergence& divergence, const std::string& text) {
  return testing::AssertionResult(divergence.hint().find(text) != std::string::npos)
         << divergence.hint();
}

TEST(ExplainData, RecognisesAnAddressHoweverItIsWritten) {
  const std::function<std::string(uint64_t)> forms[] = {
      [](uint64_t value) { return "x" + Raw(value) + "y"; },
      [](uint64_t value) { return Raw(value).substr(0, 6) + "\r\n"; },
      [](uint64_t value) { return absl::StrCat("at 0x", absl::Hex(value), "\n"); },
      [](uint64_t value) { return absl::StrCat(value); }};
  for (const auto& form : forms) {
    EXPECT_TRUE(Hints(OfData(form(kLeadersMain), form(kFollowersMain)), "the address of main"));
    EXPECT_TRUE(
        Hints(OfData(form(kLeadersMain + 1), form(kFollowersMain + 1)), "of code or of a global"));
  }
  EXPECT_TRUE(Hints(OfData(Raw(~kCanary << 8), Raw(kCanary)), "the stack canary"));
  EXPECT_TRUE(Hints(OfData(Raw(kLeadersMain), Raw(kFollowersMain + 8)), kGeneralHint));
}

TEST(ExplainData, ShowsTheBytesAroundTheFirstDifference) {
  const std::string far(1000, '.');
  const std::string near(23, '.');
  const wire::Divergence divergence = OfData(far + "\n\x1b" + far, far + "\nb" + far);
  EXPECT_EQ(divergence.offset(), 1001);
  EXPECT_EQ(divergence.leader().data(), "...\"" + near + "\\n\\x1b" + near + "\"...");
  EXPECT_EQ(OfData("ab", "abc").offset(), 2);
  EXPECT_EQ(OfData("", "a").leader().data(), "\"\"");
}

TEST(ExplainEntries, TellsTheKind) {
  const std::string close = Entry(SYS_close, {3});
  EXPECT_EQ(OfEntries(close, Entry(SYS_fsync, {3})).kind(), "call");
  EXPECT_EQ(OfEntries(close, "junk").kind(), "call");
  EXPECT_EQ(OfEntries(close, Entry(SYS_close, {4})).kind(), "argument");
  const wire::Divergence data =
      OfEntries(Write("yes", 3, BlobHeader::kWhole), Write("yet", 3, BlobHeader::kWhole));
  EXPECT_EQ(data.kind(), "data");
  EXPECT_EQ(data.syscall(), "write");
  EXPECT_EQ(data.offset(), 2);
  EXPECT_EQ(data.variant().call(), "write(1, \"yet\", 3)");
}

TEST(ExplainEntries, RecognisesAPointerFromTheInput) {
  // Entries hold translated addresses, so the leader's own turns into the follower's.
  EXPECT_TRUE(
      Hints(OfEntries(Entry(SYS_munmap, {kLeadersMain, 1}), Entry(SYS_munmap, {kFollowersMain, 1})),
            "valid in the leader alone"));
}

TEST(ExplainEntries, AsksForDataThatTravelledAsADigest) {
  const auto digested = [](char digest) {
    return Write(std::string(BlobHeader::kPrefixSize, '.') +
                     std::string(BlobHeader::kStrongDigestSize, digest),
                 9000, BlobHeader::kStrongDigest);
  };
  wire::Divergence divergence;
  EXPECT_EQ(ExplainEntries(digested('a'), digested('b'), TestClues(), divergence), 0);
  EXPECT_EQ(divergence.kind(), "data");
  EXPECT_FALSE(divergence.has_offset());
}

}  // namespace
}  // namespace mvx
