// The instructions that read a hidden input, and that mvx therefore makes fault; and the sync
// agent's checkpoint, where a thread that makes no call can be given its signals.

#ifndef MVX_MONITOR_PATCHING_INSTRUCTIONS_H_
#define MVX_MONITOR_PATCHING_INSTRUCTIONS_H_

#include <csignal>
#include <cstdint>
#include <optional>
#include <span>

#include "monitor/task/task.h"

namespace mvx {

enum class TrappedInstruction : uint8_t { kRdtsc, kRdtscp, kCpuid, kCheckpoint };

constexpr bool ReadsCounter(TrappedInstruction instruction) {
  return instruction == TrappedInstruction::kRdtsc || instruction == TrappedInstruction::kRdtscp;
}
constexpr const char* NameOf(TrappedInstruction instruction) {
  if (ReadsCounter(instruction)) return "rdtsc";
  return instruction == TrappedInstruction::kCpuid ? "cpuid" : "checkpoint";
}

// The one that raised `fault`, if any.
std::optional<TrappedInstruction> FindTrappedInstruction(Task& task, const siginfo_t& fault);

// Gives the thread `results`, which are eax, ebx, ecx and edx, and moves it past the instruction.
void CompleteInstruction(Task& task, TrappedInstruction instruction,
                         std::span<const uint32_t, 4> results);

}  // namespace mvx

#endif  // MVX_MONITOR_PATCHING_INSTRUCTIONS_H_
