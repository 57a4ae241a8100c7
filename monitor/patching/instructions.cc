#include "monitor/patching/instructions.h"

#include <string_view>

#include "agents/abi/sync/protocol.h"
#include "agents/rewrite/code_fixes.h"

namespace mvx {

std::optional<TrappedInstruction> FindTrappedInstruction(Task& task, const siginfo_t& fault) {
  if (fault.si_signo != SIGSEGV || fault.si_code != SI_KERNEL) return std::nullopt;
  char bytes[3];
  const std::string_view code(bytes, task.tracee().Read(task.regs().rip, bytes, sizeof bytes));
  if (code.starts_with(kRdtsc) || code.starts_with(kTrappingRdtsc))
    return TrappedInstruction::kRdtsc;
  if (code.starts_with(kRdtscp) || code.starts_with(kTrappingRdtscp))
    return TrappedInstruction::kRdtscp;
  if (code.starts_with(kCpuid) || code.starts_with(kTrappingCpuid))
    return TrappedInstruction::kCpuid;
  if (code.starts_with(kCheckpointInstruction) && task.mode().parallel())
    return TrappedInstruction::kCheckpoint;
  return std::nullopt;
}

void CompleteInstruction(Task& task, TrappedInstruction instruction,
                         std::span<const uint32_t, 4> results) {
  user_regs_struct& regs = task.regs();
  regs.rip += instruction == TrappedInstruction::kRdtscp ? 3 : 2;
  task.signals().UndoTrap(SIGSEGV);
  if (instruction == TrappedInstruction::kCheckpoint) return;
  regs.rax = results[0];
  if (instruction == TrappedInstruction::kCpuid) regs.rbx = results[1];
  if (instruction != TrappedInstruction::kRdtsc) regs.rcx = results[2];
  regs.rdx = results[3];
}

}  // namespace mvx
