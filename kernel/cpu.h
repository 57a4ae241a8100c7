// The one processor that all variants see.

#ifndef MVX_KERNEL_CPU_H_
#define MVX_KERNEL_CPU_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

class CpuModel {
 public:
  // This host's processor, less the features named in $MVX_HIDE_CPU_FEATURES.
  static absl::StatusOr<CpuModel> Local();
  // A peer's, from its words().
  static absl::StatusOr<CpuModel> FromWords(std::span<const uint32_t> words);

  const std::vector<uint32_t>& words() const { return words_; }

  // Narrows this model to what `other` has too. Returns the names of the features that it loses.
  std::vector<std::string> Intersect(const CpuModel& other);

  // The features that every x86-64 program may use without asking, and that this model lacks.
  std::vector<std::string> MissingBaseline() const;

  // What cpuid tells a variant: eax, ebx, ecx and edx.
  std::array<uint32_t, 4> Cpuid(uint32_t leaf, uint32_t subleaf) const;

  // The most room that any of the hosts needs to save a thread's extended registers.
  uint32_t SaveAreaSize() const { return Cpuid(0xd, 0)[1]; }

 private:
  std::vector<uint32_t> words_;
};

// Whether this host can make cpuid fault.
bool CanFaultOnCpuid();

}  // namespace mvx

#endif  // MVX_KERNEL_CPU_H_
