#include "agents/rewrite/cpuid_table.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>

namespace mvx {
namespace {

using Answer = std::array<uint32_t, 4>;

Answer MadeUp(uint32_t leaf, uint32_t subleaf) { return {leaf, subleaf, ~leaf, ~subleaf}; }

// Runs what stands for the instruction, and checks that the carry flag outlasts it.
Answer Ask(uint32_t leaf, uint32_t subleaf) {
  Assembler out(0);
  out.Bytes(WriteCpuidTable(MadeUp));
  const uint64_t entry = out.address();
  CallCpuidTable(0, out);
  out.Bytes("\xc3");
  auto* code =
      static_cast<char*>(mmap(nullptr, out.code().size(), PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  out.code().copy(code, out.code().size());
  Answer answer = {leaf, 0, subleaf, 0};
  bool carry = false;
  asm volatile("stc; call *%5"
               : "+a"(answer[0]), "=b"(answer[1]), "+c"(answer[2]), "=d"(answer[3]), "=@ccc"(carry)
               : "S"(code + entry)
               : "memory");
  munmap(code, out.code().size());
  EXPECT_TRUE(carry);
  return answer;
}

TEST(CpuidTable, SubleafCountsOnlyWhereTheProcessorReadsIt) {
  EXPECT_EQ(Ask(0, 0xdead), MadeUp(0, 0));
  EXPECT_EQ(Ask(0x8000'0008, 1), MadeUp(0x8000'0008, 0));
  EXPECT_EQ(Ask(7, 1), MadeUp(7, 1));
  EXPECT_EQ(Ask(0x8000'001d, 4), MadeUp(0x8000'001d, 4));
}

TEST(CpuidTable, OtherQuestionsTrap) {
  EXPECT_DEATH(Ask(0x4000'0000, 0), "");
  EXPECT_DEATH(Ask(7, 2), "");
}

}  // namespace
}  // namespace mvx
