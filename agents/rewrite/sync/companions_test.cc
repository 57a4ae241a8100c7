#include "agents/rewrite/sync/companions.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

namespace mvx {

namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::IsEmpty;

std::set<size_t> CompanionsIn(std::string_view code, CompanionClues clues = {}) {
  return FindCompanions(DecodeAll(code, 0x1000), clues);
}

TEST(Companions, FollowAnAddressThroughRegisters) {
  // mov 8(%rdi), %rax; mov 16(%rdi), %rcx; lea 8(%rdi), %rdx; lock xadd %eax, (%rdx)
  EXPECT_THAT(CompanionsIn("\x48\x8b\x47\x08\x48\x8b\x4f\x10\x48\x8d\x57\x08\xf0\x0f\xc1\x02"),
              ElementsAre(0));
}

TEST(Companions, FollowAnAddressThroughTheStack) {
  // mov %rdi, 8(%rsp); mov (%rdi), %eax; mov 8(%rsp), %rdx; lock incl (%rdx)
  EXPECT_THAT(CompanionsIn("\x48\x89\x7c\x24\x08\x8b\x07\x48\x8b\x54\x24\x08\xf0\xff\x02"),
              ElementsAre(1));
}

TEST(Companions, LoseARegisterInACall) {
  // mov (%rdi), %eax; call *%rbx; lock incl (%rdi)
  EXPECT_THAT(CompanionsIn("\x8b\x07\xff\xd3\xf0\xff\x07"), IsEmpty());
}

TEST(Companions, IncludeAGlobalOfAnotherFunction) {
  // movl $0, 0x100(%rip)
  EXPECT_THAT(
      CompanionsIn("\xc7\x05\x00\x01\x00\x00\x00\x00\x00\x00"sv, {.globals = {{0x110a, 0x110e}}}),
      ElementsAre(0));
}

TEST(Companions, IncludeTheStateOfAFuture) {
  // mov 16(%rdi), %eax; and $0x7fffffff, %eax
  constexpr std::string_view kCode = "\x8b\x47\x10\x25\xff\xff\xff\x7f";
  EXPECT_THAT(CompanionsIn(kCode, {.globals = {}, .has_futures = true}), ElementsAre(0));
  EXPECT_THAT(CompanionsIn(kCode), IsEmpty());
}

TEST(Companions, AFenceIsNoAtomicInstruction) {
  EXPECT_FALSE(IsAtomic(DecodeInstruction("\xf0\x48\x83\x0c\x24\x00"sv, 0)));
  EXPECT_TRUE(IsAtomic(DecodeInstruction("\xf0\x48\x83\x0c\x24\x01"sv, 0)));
}

}  // namespace

}  // namespace mvx
