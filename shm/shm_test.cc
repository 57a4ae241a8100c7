#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "shm/access.h"
#include "shm/instruction.h"
#include "shm/names.h"
#include "shm/profile.h"
#include "shm/segment_map.h"

namespace mvx {

namespace {

// Decodes with a handle of its own, as the monitors' lies in a folder above this one.
class Decoder : public testing::Test {
 protected:
  Decoder() {
    cs_open(CS_ARCH_X86, CS_MODE_64, &handle_);
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    decoded_ = cs_malloc(handle_);
  }
  ~Decoder() override {
    cs_free(decoded_, 1);
    cs_close(&handle_);
  }

  const cs_insn& Decode(const std::string& code) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
    size_t size = code.size();
    uint64_t address = 0;
    EXPECT_TRUE(cs_disasm_iter(handle_, &bytes, &size, &address, decoded_));
    EXPECT_EQ(size, 0U);
    return *decoded_;
  }

 private:
  csh handle_ = 0;
  cs_insn* decoded_ = nullptr;
};

// The differential test runs these only on a processor that has AVX-512.
TEST_F(Decoder, KnowsEvex) {
  using enum MemoryInstruction::Kind;
  struct Case {
    const char* code;
    MemoryInstruction::Kind kind;
    uint32_t size;
    int64_t displacement;
    bool masked;
    const char* on_copy;
  };
  const Case cases[] = {
      {"62e1fe486f4f01", kLoad, 64, 64, false, "zmm17, zmmword ptr gs:[0x200]"},
      {"62817f4a7f54c8ff", kStore, 64, -64, true, "zmmword ptr gs:[0x200] {k2}, zmm18"},
      {"62f1745b585702", kLoad, 4, 8, true, "zmm2 {k3}, zmm1, dword ptr gs:[0x200]{1to16}"},
      {"62f27d498b5f03", kStore, 64, 12, true, "zmmword ptr gs:[0x200] {k1}, zmm3"},
      {"62e1fd086e4701", kLoad, 8, 8, false, "xmm16, qword ptr gs:[0x200]"},
      {"62e1fe087e4701", kLoad, 8, 8, false, "xmm16, qword ptr gs:[0x200]"},
      {"62f27e48316f01", kStore, 16, 16, false, "xmmword ptr gs:[0x200], zmm5"},
      {"62f37d483b770101", kStore, 32, 32, false, "ymmword ptr gs:[0x200], zmm6, 1"},
  };
  for (const Case& expected : cases) {
    SCOPED_TRACE(expected.code);
    const MemoryInstruction found =
        DescribeInstruction(Decode(absl::HexStringToBytes(expected.code)))
            .value_or(MemoryInstruction());
    EXPECT_EQ(found.kind, expected.kind);
    EXPECT_EQ(found.size, expected.size);
    EXPECT_EQ(found.address.displacement, expected.displacement);
    EXPECT_EQ(found.masked, expected.masked);
    EXPECT_EQ(found.suits_agent, !expected.masked);
    EXPECT_STREQ(Decode(found.OnCopy(0x200)).op_str, expected.on_copy);
  }
}

TEST_F(Decoder, KnowsAScatter) {
  // vpscatterqq %zmm19, -8(%rdi,%zmm17,8){%k2}
  const MemoryInstruction found =
      DescribeInstruction(Decode(absl::HexStringToBytes("62e2fd42a15ccfff")))
          .value_or(MemoryInstruction());
  EXPECT_EQ(found.kind, MemoryInstruction::kScatter);
  EXPECT_EQ(found.size, 8U);
  EXPECT_EQ(found.encoding.vector_size(), 64U);
  EXPECT_EQ(found.encoding.reg(), 19);
  EXPECT_EQ(found.encoding.mask(), 2);
  EXPECT_EQ(found.address.index, 17);
  EXPECT_EQ(found.address.displacement, -8);
}

constexpr Layout kLeader = {kCodeWindows.start, kCodeWindows.start};
constexpr Layout kFollower = {kCodeWindows.start, kCodeWindows.start + 5 * kWindowSize};
constexpr uint64_t kLeadersFunction = kCodeWindows.start + 0x1234;
constexpr uint64_t kOwnFunction = kFollower.FromLeader(LeaderAddress(kLeadersFunction));

std::vector<uint8_t> With(uint64_t word, size_t offset, size_t size = 24) {
  std::vector<uint8_t> bytes(size, 'x');
  Store(&bytes[offset], word);
  return bytes;
}

bool Agree(const std::vector<uint8_t>& leaders, const std::vector<uint8_t>& own, bool pointers) {
  Access access = {.kind = AccessKind::kWrite,
                   .size = static_cast<uint32_t>(own.size()),
                   .given = leaders.data()};
  std::vector<uint8_t> record(kMaxRequest);
  const size_t size = EncodeRequest(access, kLeader, IsDigested(access, pointers), record.data());
  EXPECT_TRUE(IsAccessRecord(record.data(), size));
  EXPECT_FALSE(IsAccessRecord(record.data(), size - 1));
  access.given = own.data();
  return MatchesRequest(access, record.data(), kFollower, pointers);
}

TEST(Access, OnlyEquivalentPointersMayDiffer) {
  for (const size_t size : {24, 1000}) {
    for (size_t offset = size - 17; offset <= size - 8; ++offset) {
      const std::vector<uint8_t> leaders = With(kLeadersFunction, offset, size);
      EXPECT_TRUE(Agree(leaders, leaders, false));
      EXPECT_FALSE(Agree(leaders, With(kOwnFunction, offset, size), false));
      EXPECT_TRUE(Agree(leaders, With(kOwnFunction, offset, size), true));
      EXPECT_FALSE(Agree(leaders, With(kOwnFunction + 1, offset, size), true));
      EXPECT_FALSE(Agree(leaders, With(kOwnFunction + kWindowSize, offset, size), true));
    }
  }
}

TEST(Access, AnOutsidersPointerIsNotTranslated) {
  for (const uint64_t read : {kLeadersFunction, kLeadersFunction + 16}) {
    std::vector<uint8_t> shadow = With(kOwnFunction, 3);
    std::vector<uint8_t> taken = With(read, 3);
    Access access = {.size = 24, .done = 24, .taken = taken.data()};
    ApplyToShadow(access, shadow.data(), kFollower);
    EXPECT_EQ(taken, With(read == kLeadersFunction ? kOwnFunction : read, 3));
  }
}

TEST(SegmentMap, AgreesWithAPageByPageModel) {
  constexpr uint64_t kPages = 24;
  std::mt19937 dice(1);
  SegmentMap map;
  std::array<uint64_t, kPages> backings = {};
  for (int step = 0; step < 2000; ++step) {
    const uint64_t first = dice() % kPages;
    const uint64_t end = first + 1 + dice() % (kPages - first);
    MappedSegment segment;
    segment.range = {first * kPageSize, end * kPageSize};
    segment.offset = segment.range.start;
    // Few enough that neighbours often continue each other.
    const uint64_t base = dice() % 3 * kWindowSize;
    segment.backing = base + segment.range.start;
    base != 0 ? map.Add(segment) : map.Remove(segment.range);
    for (uint64_t page = first; page < end; ++page) backings[page] = base;

    size_t runs = 0;
    for (uint64_t page = 0; page < kPages; ++page) {
      const Stretch found = map.Locate(page * kPageSize + 1);
      ASSERT_EQ(found.shared ? found.BackingOf(0) : 0, backings[page]);
      ASSERT_TRUE(found.range.Contains(page * kPageSize));
      runs += backings[page] != 0 && (page == 0 || backings[page - 1] != backings[page]) ? 1 : 0;
    }
    ASSERT_EQ(map.all().size(), runs);
  }
}

TEST(Names, AreThoseThatPeopleKnow) {
  const auto matches = [](const std::string& pattern, const std::string& path) {
    return MatchesAny({&pattern, 1}, NamesOfFile(path, "/srv"));
  };
  for (const char* pattern : {"/srv/data/a[1]", "a[1]", "data/*", "./data/a*", "*/a???"}) {
    EXPECT_TRUE(matches(pattern, "/srv/data/a[1] (deleted)")) << pattern;
  }
  EXPECT_TRUE(matches("/cache", "/dev/shm/cache"));
  EXPECT_TRUE(matches("frame", "/memfd:frame (deleted)"));
  EXPECT_FALSE(matches("data", "/srv/data/a"));
  EXPECT_FALSE(matches("data/a", "/srv2/data/a"));
}

TEST(Profile, ReadsWhatItWrites) {
  const std::string hash(32, '\xab');
  ShmProfile profile;
  const std::string line = profile.Add(hash, "odd\nname", 0x1234);
  EXPECT_EQ(profile.Add(hash, "odd\nname", 0x1234), "");
  const absl::StatusOr<ShmProfile> read = ShmProfile::Parse(ShmProfile::Header() + line);
  ASSERT_TRUE(read.ok() && read->SitesOf(hash) != nullptr);
  EXPECT_EQ(*read->SitesOf(hash), std::set<uint64_t>{0x1234});
  EXPECT_FALSE(ShmProfile::Parse(line).ok());
}

}  // namespace

}  // namespace mvx
