// For hosts that cannot make cpuid fault: finds it in an image, to be replaced by an instruction of
// the same size that does.

#ifndef MVX_AGENTS_CPUID_SITES_H_
#define MVX_AGENTS_CPUID_SITES_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace mvx {

inline constexpr std::string_view kCpuid = "\x0f\xa2";
inline constexpr std::string_view kTrappingCpuid = "\x0f\x32";  // rdmsr, which is privileged.

// The file offsets of the cpuid instructions in an ELF file; none if it is something else.
std::vector<uint64_t> FindCpuidSites(int fd);

}  // namespace mvx

#endif  // MVX_AGENTS_CPUID_SITES_H_
