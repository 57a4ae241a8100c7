// Finds cpuid, rdtsc and rdtscp in an ELF file. They have to stop in the monitors, so where the
// processor is not set to fault on them, each is replaced by a privileged instruction of its size.

#ifndef MVX_AGENTS_REWRITE_TRAPPED_SITES_H_
#define MVX_AGENTS_REWRITE_TRAPPED_SITES_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace mvx {

inline constexpr std::string_view kCpuid = "\x0f\xa2";
inline constexpr std::string_view kTrappingCpuid = "\x0f\x32";  // rdmsr
inline constexpr std::string_view kRdtsc = "\x0f\x31";
inline constexpr std::string_view kTrappingRdtsc = "\x0f\x06";  // clts
inline constexpr std::string_view kRdtscp = "\x0f\x01\xf9";
inline constexpr std::string_view kTrappingRdtscp = "\x0f\x09\x90";  // wbinvd, nop

// The file offsets of the cpuid instructions in an ELF file; none if it is something else.
std::vector<uint64_t> FindCpuidSites(int fd);

struct CounterSite {
  uint64_t offset = 0;
  std::string_view trap;
};

// All rdtsc and rdtscp instructions in an ELF file. Empty if any match is in doubt.
std::optional<std::vector<CounterSite>> FindCounterSites(int fd);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_TRAPPED_SITES_H_
