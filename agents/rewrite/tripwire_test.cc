#include "agents/rewrite/tripwire.h"

#include <gtest/gtest.h>

#include <string_view>

namespace mvx {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kCode = 0x40'0000;

TEST(TripwireTest, NoByteOfADistanceBeginsAnInstruction) {
  for (const uint32_t distance : kTripwireDistances) {
    EXPECT_EQ(distance, (distance & 0xff) * 0x0101'0101);
    EXPECT_EQ(Disassemble(std::string(kMaxInstructionSize, static_cast<char>(distance)), kCode),
              nullptr);
  }
}

TEST(TripwireTest, WindowTakesWholeInstructionsAndABranch) {
  // inc %rax; jne back; ret
  EXPECT_EQ(TripwireWindow("\x48\xff\xc0\x75\xfb\xc3"sv, kCode).size(), 2);
}

TEST(TripwireTest, WindowEndsWithItsFunctionAndHasNoCallOrRepeat) {
  for (const std::string_view code : {"\x48\xff\xc0\xc3\x90\x90"sv, "\xe8\0\0\0\0"sv,
                                      "\x90\x0f\x05\x90\x90"sv, "\xf3\xaa\x90\x90\x90"sv, "\x90"sv})
    EXPECT_TRUE(TripwireWindow(code, kCode).empty());
}

TEST(TripwireTest, LongestCodeFitsAPageAndLeavesTheFlagsAlone) {
  const std::vector<Instruction> window = TripwireWindow("\x48\xff\xc0\x75\xfb"sv, kCode);
  std::vector<TripCondition> conditions;
  for (uint64_t i = 0; i < TripwireCode::kMaxConditions; ++i)
    conditions.push_back({static_cast<TripCondition::Place>(i % 3), i % 16, i % 2 == 0, 7});
  const uint64_t start = kCode + kTripwireDistances[0];
  const TripwireCode written = WriteTripwire(window, start, start + 8192, conditions);
  ASSERT_FALSE(written.bytes.empty());
  EXPECT_LT(written.bytes.size(), 4096);
  EXPECT_EQ(written.places.size(), 3);
  const std::string_view tests = std::string_view(written.bytes).substr(0, written.trap - start);
  for (const Instruction& instruction : DecodeAll(tests, start)) {
    const cs_insn* decoded = Disassemble(instruction.bytes, instruction.address);
    ASSERT_NE(decoded, nullptr);
    const RegisterSet writes = RegistersOf(*decoded).second;
    EXPECT_EQ(writes & (RegisterSet{1} << kFlagsBit | RegisterSet{1} << kStackPointer), 0)
        << decoded->mnemonic;
  }
}

}  // namespace
}  // namespace mvx
