#include <gtest/gtest.h>

#include "agents/rewrite/detour.h"
#include "proto/record.h"

namespace mvx {
namespace {

using std::string_literals::operator""s;

constexpr uint64_t kSite = 0x3000'0000'1000;
constexpr uint64_t kTrampoline = kSite + 0x5000;

const std::string kLoadNumber = "\xb8\x27\0\0\0"s;  // mov $39, %eax

std::optional<SitePatch> Patch(const std::string& before, uint64_t trampoline = kTrampoline) {
  return PatchSite(std::string(40, '\x90') + before + "\x0f\x05", kSite, trampoline);
}

// What the 32-bit distance that ends at `end` in the trampoline points to.
uint64_t Target(const SitePatch& patch, size_t end) {
  return kTrampoline + end + Load<int32_t>(&patch.trampoline[end - 4]);
}

TEST(Patcher, ReplacesOneLongInstructionAndRepeatsTheRest) {
  const std::string code = "\x48\xc7\xc0\x0f\0\0\0\x31\xff"s;  // mov $15, %rax; xor %edi, %edi
  const std::optional<SitePatch> patch = Patch(code);
  ASSERT_TRUE(patch.has_value());
  EXPECT_EQ(patch->address, kSite - code.size());
  ASSERT_EQ(patch->jump.size(), 7);
  EXPECT_EQ(patch->jump[0], '\xe9');
  EXPECT_EQ(patch->address + 5 + Load<int32_t>(&patch->jump[1]), kTrampoline);
  EXPECT_TRUE(patch->trampoline.starts_with(code + "\x48\x8d\x0d"));  // lea X(%rip), %rcx
  EXPECT_EQ(Target(*patch, code.size() + 7), kSite + 2);
}

TEST(Patcher, MovedInstructionsKeepTheirTargets) {
  // mov 0x100(%rip), %rdi; je .+0x12; xor %eax, %eax
  const std::optional<SitePatch> patch = Patch("\x48\x8b\x3d\0\x01\0\0\x74\x10\x31\xc0"s);
  ASSERT_TRUE(patch.has_value());
  EXPECT_EQ(Target(*patch, 7), kSite - 4 + 0x100);
  EXPECT_EQ(patch->trampoline.substr(7, 2), "\x0f\x84");
  EXPECT_EQ(Target(*patch, 13), kSite - 2 + 0x10);
}

TEST(Patcher, LeavesUnsafeSitesAlone) {
  ASSERT_TRUE(Patch(kLoadNumber).has_value());
  // ret, jmp, call, syscall, cpuid, ud2 and rdtsc.
  for (const std::string& between :
       {"\xc3"s, "\xeb\0"s, "\xe8\0\0\0\0"s, "\x0f\x05"s, "\x0f\xa2"s, "\x0f\x0b"s, "\x0f\x31"s}) {
    EXPECT_FALSE(Patch(kLoadNumber + between).has_value()) << testing::PrintToString(between);
  }
  EXPECT_FALSE(Patch("").has_value());
  EXPECT_FALSE(Patch(kLoadNumber, kSite + (uint64_t{1} << 32)).has_value());
  EXPECT_FALSE(PatchSite(std::string(40, '\x90') + kLoadNumber, kSite, kTrampoline).has_value());
}

TEST(Patcher, DoesNotSplitAnInstructionThatDataRunsInto) {
  // Read from the data on, the opcode of a mov takes in the short instructions that follow.
  const std::string function = "\x31\xff\x31\xf6\x31\xc0\xb0\x27";
  EXPECT_FALSE(Patch("\x48\xc7\xc0" + function).has_value());
  EXPECT_FALSE(PatchSite(function + "\x0f\x05", kSite, kTrampoline, true).has_value());
  EXPECT_TRUE(PatchSite(kLoadNumber + "\x0f\x05", kSite, kTrampoline, true).has_value());
}

TEST(Patcher, GoesThroughPaddingIfNoInstructionIsLong) {
  // mov %rcx, %rsi; mov %rbx, %rdi; syscall
  const std::string code = std::string(40, '\xcc') + "\x48\x89\xce\x48\x89\xdf\x0f\x05";
  const auto patch_before = [&](const std::string& after) {
    return PatchSite(code, kSite, kTrampoline, false, after + "\x90");
  };
  const std::optional<SitePatch> patch = patch_before("\xc3" + std::string(13, '\xcc'));
  ASSERT_TRUE(patch.has_value());
  EXPECT_EQ(patch->address, kSite - 3);
  EXPECT_EQ(patch->relay_address, kSite + 11);
  EXPECT_EQ(patch->jump, "\xeb\x0c\x90");
  EXPECT_EQ(patch->relay_address + 5 + Load<int32_t>(&patch->relay[1]), kTrampoline);
  // Traps that the function runs into, and a constant.
  EXPECT_FALSE(patch_before("\x90" + std::string(13, '\xcc')).has_value());
  EXPECT_FALSE(patch_before("\x90\x90\x90\x90\x48\xb8\xc3" + std::string(7, '\xcc')).has_value());
}

TEST(Patcher, TakesASiteAfterPadding) {
  EXPECT_TRUE(Patch("\xc3\x0f\x1f\x84\0\0\0\0\0"s + kLoadNumber).has_value());
}

TEST(Patcher, DoesNotTakeAConstantForAnInstruction) {
  // This movabs ends with the bytes of kLoadNumber.
  const std::string code = "\x48\xbf\x90\x90\x90" + kLoadNumber;
  EXPECT_FALSE(Patch(code).has_value());
  const std::optional<SitePatch> patch = PatchSite(code + "\x0f\x05", kSite, kTrampoline, true);
  ASSERT_TRUE(patch.has_value());
  EXPECT_EQ(patch->address, kSite - 10);
}

}  // namespace
}  // namespace mvx
