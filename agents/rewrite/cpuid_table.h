// Code that answers the usual questions to cpuid from a table, and traps for all others.

#ifndef MVX_AGENTS_REWRITE_CPUID_TABLE_H_
#define MVX_AGENTS_REWRITE_CPUID_TABLE_H_

#include <array>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "agents/rewrite/assembler.h"

namespace mvx {

// The function and its table, which may lie anywhere. `answer` gives eax, ebx, ecx and edx.
std::string WriteCpuidTable(
    absl::FunctionRef<std::array<uint32_t, 4>(uint32_t leaf, uint32_t subleaf)> answer);

// Appends what stands for a cpuid instruction. It changes no flag, and spares the red zone.
void CallCpuidTable(uint64_t function, Assembler& out);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_CPUID_TABLE_H_
