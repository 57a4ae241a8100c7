#include "agents/rewrite/detour.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

namespace mvx {

namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::Pair;

constexpr uint64_t kStart = 0x1000;
constexpr uint64_t kRoom = 0x9000;

Window WindowAround(std::string_view code, size_t site) {
  const DetourSite sites[] = {{site}};
  return ChooseWindows(DecodeAll(code, kStart), sites, FarTargets(ElfCode())).at(0);
}

Detour Write(const Window& window, Assembler& out) {
  return WriteDetour(window, out, [&](const Instruction& instruction) { out.Move(instruction); });
}

TEST(Detour, ALongInstructionIsItsOwnWindow) {
  // lock xadd %rax, (%rdx); ret
  EXPECT_EQ(WindowAround("\xf0\x48\x0f\xc1\x02\xc3", 0).instructions.size(), 1);
}

TEST(Detour, AShortOneLeavesATrapBehindItsLongNeighbour) {
  // mov $1, %eax; xchg %eax, (%rdi); ret
  Assembler out(kRoom);
  const Detour detour = Write(WindowAround("\xb8\x01\x00\x00\x00\x87\x07\xc3"sv, 1), out);
  EXPECT_EQ(detour.bytes, "\xe9\xfb\x7f\x00\x00\xf4\xf4"sv);
  EXPECT_THAT(detour.redirects, ElementsAre(Pair(kStart + 5, kRoom + 5)));
}

TEST(Detour, ALoopsHeadBeginsItsWindow) {
  // mov $1, %eax; again: xchg %eax, (%rdi); test %eax, %eax; jne again; ret
  const Window window = WindowAround("\xb8\x01\x00\x00\x00\x87\x07\x85\xc0\x75\xfa\xc3"sv, 1);
  EXPECT_EQ(window.instructions.front().address, kStart + 5);
  Assembler out(kRoom);
  Write(window, out);
  EXPECT_EQ(DecodeAll(out.code(), kRoom).at(2).target(), kStart + 5);
}

TEST(Detour, ASiteBetweenTargetsBecomesATrap) {
  // je site; je after; site: xchg %eax, (%rdi); after: ret
  const Window window = WindowAround("\x74\x02\x74\x02\x87\x07\xc3", 2);
  ASSERT_TRUE(window.traps);
  Assembler out(kRoom);
  EXPECT_THAT(Write(window, out).redirects, ElementsAre(Pair(kStart + 4, kRoom)));
}

TEST(Detour, AnyInstructionMayBeACaseOfASwitch) {
  // jmp *%rax; xor %eax, %eax; xchg %eax, (%rdi); ret
  EXPECT_TRUE(WindowAround("\xff\xe0\x31\xc0\x87\x07\xc3", 2).traps);
}

TEST(Detour, AGlobalKeepsItsAddress) {
  // lock addl $1, 0x100(%rip)
  Assembler out(kRoom);
  Write(WindowAround("\xf0\x83\x05\x00\x01\x00\x00\x01"sv, 0), out);
  EXPECT_EQ(DecodeInstruction(out.code(), kRoom).memory()->value, kStart + 8 + 0x100);
}

TEST(Detour, ATrampolineOutOfReachIsRefused) {
  Assembler out(uint64_t{1} << 40);
  EXPECT_EQ(Write(WindowAround("\xf0\x48\x0f\xc1\x02", 0), out).bytes, "");
}

}  // namespace

}  // namespace mvx
