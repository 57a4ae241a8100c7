// The kinds of instruction that fault.cc completes. Each function does all but move the thread
// on, and returns the fault that the program gets instead, if any.

#ifndef MVX_MONITOR_SHM_INSTRUCTIONS_H_
#define MVX_MONITOR_SHM_INSTRUCTIONS_H_

#include <sys/user.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string_view>

#include "monitor/shm/memory.h"
#include "monitor/task/general_registers.h"
#include "shm/instruction.h"

namespace mvx {

inline std::array<uint64_t, kRegisterCount> GeneralRegisters(const user_regs_struct& regs) {
  std::array<uint64_t, kRegisterCount> values = {};
  for (size_t i = 0; i < values.size(); ++i) values[i] = regs.*kGeneralRegisters[i];
  return values;
}

struct Progress {
  std::optional<siginfo_t> fault;
  // A string instruction has elements left, and runs again.
  bool unfinished = false;
  // The instruction has not done what its description says.
  bool surprising = false;
  // The same, and it cannot be completed.
  bool impossible = false;
};

// Those with one operand, at `address`.
Progress CompleteOperand(SegmentMemory& memory, const MemoryInstruction& instruction,
                         std::string_view code, uint64_t address);
Progress CompleteString(SegmentMemory& memory, const MemoryInstruction& instruction,
                        std::string_view code);
Progress CompleteGather(SegmentMemory& memory, const MemoryInstruction& instruction);

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_INSTRUCTIONS_H_
