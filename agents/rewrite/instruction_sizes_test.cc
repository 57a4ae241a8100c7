#include "agents/rewrite/instruction_sizes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>
#include <string>

#include "agents/rewrite/elf_code.h"
#include "agents/rewrite/instruction.h"

namespace mvx {
namespace {

void ExpectAsDecoded(InstructionSizes& sizes, std::string_view code) {
  for (const Instruction& instruction : DecodeAll(code, 0)) {
    ASSERT_EQ(sizes.At(code.substr(instruction.address)), instruction.bytes.size())
        << testing::PrintToString(code.substr(instruction.address, 15));
  }
}

TEST(InstructionSizes, AgreeWithTheDecoderOnLibc) {
  Dl_info libc;
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "getppid"), &libc), 0);
  const int file = open(libc.dli_fname, O_RDONLY | O_CLOEXEC);
  const ElfCode code = ElfCode::Open(file).value();
  ASSERT_GT(code.functions().size(), 1000);
  InstructionSizes sizes;
  for (const ElfCode::Function& function : code.functions())
    ExpectAsDecoded(sizes, code.Bytes(function.range));
  close(file);
}

TEST(InstructionSizes, AgreeWithTheDecoderOnNoise) {
  std::mt19937 random(1);
  std::string noise(1 << 20, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  InstructionSizes sizes;
  ExpectAsDecoded(sizes, noise);
}

TEST(InstructionSizes, CountHalfAnInstructionAsOneByte) {
  InstructionSizes sizes;
  EXPECT_EQ(sizes.At("\xb8wxyz"), 5);
  EXPECT_EQ(sizes.At("\xb8wxy"), 1);
}

}  // namespace
}  // namespace mvx
