#include "agents/rewrite/code_fixes.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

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

TEST(CpuidSites, AreInstructionsAndNeverData) {
  const int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  const std::vector<CodeFix> sites = GuessCpuidSites(program);
  close(program);
  const auto found = [&](const char* address) {
    return std::ranges::count(sites, address - kImage, &CodeFix::offset);
  };
  EXPECT_EQ(found(unwound_cpuid), 1);
  EXPECT_EQ(found(bare_cpuid), 1);
  EXPECT_EQ(found(constant_cpuid), 0);
  EXPECT_EQ(found(tabled_cpuid), 0);
  EXPECT_TRUE(GuessCpuidSites(-1).empty());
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

TEST(CounterSites, AreNotTheEndOfOneInstructionAndTheStartOfAnXor) {
  // movq %mm1, (%rdi); xor %eax, %eax
  EXPECT_TRUE(CounterSitesWith(bare_cpuid - 60, "\x0f\x7f\x0f\x31\xc0").has_value());
  // The same bytes could be a table, and a function that begins with rdtsc and returns.
  EXPECT_FALSE(CounterSitesWith(bare_cpuid - 60, "\x0f\x7f\x0f\x31\xc3").has_value());
}

TEST(CounterSites, AreUnknownIfAnyIsInDoubt) {
  EXPECT_FALSE(CounterSitesWith(bare_cpuid, "\x0f\x31").has_value());
  EXPECT_FALSE(CounterSitesWith(unwound_rdtscp, "\x48\x0f\x31").has_value());
  EXPECT_FALSE(FindCounterSites(-1).has_value());
}

}  // namespace
}  // namespace mvx
