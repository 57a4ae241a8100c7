#include "kernel/seccomp_chain.h"

#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <random>

namespace mvx {
namespace {

using Program = SeccompChain::Program;

constexpr Call kProbe = {SYS_getpgid, {0, 0x1234'5678'9abc, 7, 0xffff'ffff, 0, 1}};
constexpr int kInvalid = 200;
constexpr int kKilled = 201;

// It computes at random, and fails kProbe with some bits of the outcome.
Program RandomProgram(std::mt19937& random) {
  Program program = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kProbe.number, 1, 0),
                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  for (uint32_t word = 0; word < BPF_MEMWORDS; ++word) program.push_back(BPF_STMT(BPF_ST, word));
  for (int count = 0; count < 8;) {
    const sock_filter instruction = {static_cast<uint16_t>(random() % 0xb0),
                                     static_cast<uint8_t>(random() % 2), 0,
                                     static_cast<uint32_t>(random() % 66)};
    // The address of the call is not known here. Few instructions may be invalid.
    const bool reads_site =
        instruction.code == (BPF_LD | BPF_ABS) && instruction.k >= 8 && instruction.k < 16;
    const sock_filter end = BPF_STMT(BPF_RET | BPF_A, 0);
    if (reads_site || BPF_CLASS(instruction.code) == BPF_RET ||
        (!SeccompChain::IsValid({instruction, end, end}) && random() % 200 != 0)) {
      continue;
    }
    program.push_back(instruction);
    ++count;
  }
  program.insert(program.end(),
                 {BPF_STMT(BPF_LDX | BPF_IMM, 0), BPF_STMT(BPF_ALU | BPF_AND, 127),
                  BPF_STMT(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0)});
  return program;
}

int AskKernel(Program program) {
  const pid_t child = fork();
  if (child == 0) {
    const sock_fprog filter = {static_cast<uint16_t>(program.size()), program.data()};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(kInvalid);
    const uint64_t* args = kProbe.args;
    _exit(syscall(kProbe.number, args[0], args[1], args[2], args[3], args[4], args[5]) < 0 ? errno
                                                                                           : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : kKilled;
}

int AskChain(const Program& program) {
  if (!SeccompChain::IsValid(program)) return kInvalid;
  const uint32_t verdict = SeccompChain(program, nullptr).Verdict(kProbe, 0);
  return (verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO
             ? static_cast<int>(verdict & SECCOMP_RET_DATA)
             : kKilled;
}

TEST(SeccompChainTest, AgreesWithTheKernel) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const Program program = RandomProgram(random);
    ASSERT_EQ(AskChain(program), AskKernel(program)) << "round " << round;
  }
}

TEST(SeccompChainTest, KnowsWhichCallsNeedNoLook) {
  const SeccompChain strict(SeccompChain::Strict(), nullptr);
  EXPECT_TRUE(strict.AlwaysAllows(SYS_read));
  EXPECT_FALSE(strict.AlwaysAllows(SYS_close));
  const SeccompChain curious({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                              BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)},
                             nullptr);
  EXPECT_FALSE(curious.AlwaysAllows(SYS_read));
}

}  // namespace
}  // namespace mvx
