// Finds the code in an ELF file that would give each variant a result of its own.

#ifndef MVX_AGENTS_REWRITE_CODE_FIXES_H_
#define MVX_AGENTS_REWRITE_CODE_FIXES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mvx {

// Bytes that replace an ELF file's own where it is mapped as code, in every variant.
struct CodeFix {
  uint64_t offset = 0;
  std::string bytes;
};

// These instructions have to stop in the monitors, so where the processor is not set to fault on
// them, each is replaced by a privileged instruction of its size.
inline constexpr std::string_view kCpuid = "\x0f\xa2";
inline constexpr std::string_view kTrappingCpuid = "\x0f\x32";  // rdmsr
inline constexpr std::string_view kRdtsc = "\x0f\x31";
inline constexpr std::string_view kTrappingRdtsc = "\x0f\x06";  // clts
inline constexpr std::string_view kRdtscp = "\x0f\x01\xf9";
inline constexpr std::string_view kTrappingRdtscp = "\x0f\x09\x90";  // wbinvd, nop

// The traps for all cpuid instructions in an ELF file, or nullopt if any match is in doubt.
std::optional<std::vector<CodeFix>> FindCpuidSites(int fd);
// The same for rdtsc and rdtscp.
std::optional<std::vector<CodeFix>> FindCounterSites(int fd);
// For hosts that cannot make cpuid fault: a match that is in doubt counts if it looks like one.
std::vector<CodeFix> GuessCpuidSites(int fd);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_CODE_FIXES_H_
