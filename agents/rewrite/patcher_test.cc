#include "agents/rewrite/patcher.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "agents/rewrite/code_fixes.h"
#include "proto/record.h"

// The bytes of cpuid: as an instruction with and without unwind information, within another
// instruction, and in a table between functions.
asm(R"(
  .pushsection .text
  .cfi_startproc
unwound_cpuid: cpuid
  .byte 0xb8
constant_cpuid: .long 0xa20f
  ret
  .cfi_endproc
  .fill 64, 1, 0x90
  mov $7, %eax
bare_cpuid: cpuid
  ret
  .fill 64, 1, 0x11
tabled_cpuid: .byte 0x0f, 0xa2
  .popsection
)");
// The same for rdtsc and rdtscp.
asm(R"(
  .pushsection .text
  .cfi_startproc
unwound_rdtsc: rdtsc
unwound_rdtscp: rdtscp
  .byte 0xb8
constant_rdtsc: .long 0x310f
  ret
  .cfi_endproc
  .fill 64, 1, 0x06
tabled_rdtsc: .byte 0x0f, 0x31
  .fill 64, 1, 0x06
  .popsection
)");
extern "C" const char unwound_rdtsc[], unwound_rdtscp[], constant_rdtsc[], tabled_rdtsc[];
extern "C" const char unwound_cpuid[], constant_cpuid[], bare_cpuid[], tabled_cpuid[];
extern "C" const char kImage[] asm("__executable_start");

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

TEST(Patcher, DoesNotTakeAConstantForAnInstruction) {
  // This movabs ends with the bytes of kLoadNumber.
  const std::optional<SitePatch> patch = Patch("\x48\xbf\x90\x90\x90" + kLoadNumber);
  ASSERT_TRUE(patch.has_value());
  EXPECT_EQ(patch->address, kSite - 10);
}

TEST(CpuidSites, AreInstructionsAndNeverData) {
  const int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  const std::vector<CodeFix> sites = FindCpuidSites(program);
  close(program);
  const auto found = [&](const char* address) {
    return std::ranges::count(sites, address - kImage, &CodeFix::offset);
  };
  EXPECT_EQ(found(unwound_cpuid), 1);
  EXPECT_EQ(found(bare_cpuid), 1);
  EXPECT_EQ(found(constant_cpuid), 0);
  EXPECT_EQ(found(tabled_cpuid), 0);
  EXPECT_TRUE(FindCpuidSites(-1).empty());
}

// Searches this program, after writing `change` at `address`.
std::optional<std::vector<CodeFix>> CounterSitesWith(const char* address,
                                                     const std::string& change) {
  std::ostringstream program;
  program << std::ifstream("/proc/self/exe").rdbuf();
  const std::string bytes = program.str().replace(address - kImage, change.size(), change);
  const int file = memfd_create("program", MFD_CLOEXEC);
  EXPECT_EQ(write(file, bytes.data(), bytes.size()), bytes.size());
  auto sites = FindCounterSites(file);
  close(file);
  return sites;
}

TEST(CounterSites, AreInstructionsAndNeverData) {
  const std::vector<CodeFix> sites = CounterSitesWith(kImage, "").value();
  const auto trap_at = [&](const char* address) {
    const auto site = std::ranges::find(sites, address - kImage, &CodeFix::offset);
    return site != sites.end() ? site->bytes : "";
  };
  EXPECT_EQ(trap_at(unwound_rdtsc), kTrappingRdtsc);
  EXPECT_EQ(trap_at(unwound_rdtscp), kTrappingRdtscp);
  EXPECT_EQ(trap_at(constant_rdtsc), "");
  EXPECT_EQ(trap_at(tabled_rdtsc), "");
}

TEST(CounterSites, AreUnknownIfAnyIsInDoubt) {
  EXPECT_FALSE(CounterSitesWith(bare_cpuid, "\x0f\x31").has_value());
  EXPECT_FALSE(CounterSitesWith(unwound_rdtscp, "\x48\x0f\x31").has_value());
  EXPECT_FALSE(FindCounterSites(-1).has_value());
}

}  // namespace
}  // namespace mvx
