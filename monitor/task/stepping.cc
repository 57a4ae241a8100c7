#include "monitor/task/stepping.h"

#include <algorithm>
#include <string>
#include <utility>

#include "monitor/variant.h"

namespace mvx {

namespace {

std::optional<uint64_t> RegisterValue(const user_regs_struct& regs, x86_reg name) {
  const std::pair<x86_reg, uint64_t> values[] = {{X86_REG_INVALID, 0},
                                                 {X86_REG_RAX, regs.rax},
                                                 {X86_REG_RBX, regs.rbx},
                                                 {X86_REG_RCX, regs.rcx},
                                                 {X86_REG_RDX, regs.rdx},
                                                 {X86_REG_RSI, regs.rsi},
                                                 {X86_REG_RDI, regs.rdi},
                                                 {X86_REG_RBP, regs.rbp},
                                                 {X86_REG_RSP, regs.rsp},
                                                 {X86_REG_R8, regs.r8},
                                                 {X86_REG_R9, regs.r9},
                                                 {X86_REG_R10, regs.r10},
                                                 {X86_REG_R11, regs.r11},
                                                 {X86_REG_R12, regs.r12},
                                                 {X86_REG_R13, regs.r13},
                                                 {X86_REG_R14, regs.r14},
                                                 {X86_REG_R15, regs.r15},
                                                 {X86_REG_RIP, regs.rip},
                                                 {X86_REG_ES, 0},
                                                 {X86_REG_DS, 0},
                                                 {X86_REG_CS, 0},
                                                 {X86_REG_SS, 0},
                                                 {X86_REG_FS, regs.fs_base},
                                                 {X86_REG_GS, regs.gs_base}};
  const auto* found = std::ranges::find(values, name, &std::pair<x86_reg, uint64_t>::first);
  return found != std::end(values) ? std::optional(found->second) : std::nullopt;
}

}  // namespace

void WhileStepping(Task& task, absl::FunctionRef<void()> steps) {
  task.regs().orig_rax = ~uint64_t{0};
  task.tracee().SetSignalMask(~kFaultSignals);
  {
    const Escorted escorted(task);
    steps();
  }
  task.signals().ApplyMask();
  task.signals().UndoTrap(SIGTRAP);
}

bool StepOnce(Tracee& tracee) { return RunToFault(tracee, /*steps=*/true).si_signo == SIGTRAP; }

const cs_insn* NextToStep(Tracee& tracee, bool allows_pushf) {
  std::string code(kMaxInstructionSize, '\0');
  code.resize(tracee.Read(tracee.regs.rip, code.data(), code.size()));
  const cs_insn* instruction = Disassemble(code, tracee.regs.rip);
  // Stepping would show in what pushf saves.
  const bool is_unfit = instruction == nullptr || InGroup(*instruction, CS_GRP_INT) ||
                        (instruction->id == X86_INS_PUSHFQ && !allows_pushf) ||
                        instruction->id == X86_INS_POPFQ;
  return is_unfit ? nullptr : instruction;
}

std::optional<uint64_t> AddressOf(const cs_x86_op& operand, const cs_insn& instruction,
                                  user_regs_struct regs) {
  regs.rip += instruction.size;
  const std::optional<uint64_t> segment = RegisterValue(regs, operand.mem.segment);
  const std::optional<uint64_t> base = RegisterValue(regs, operand.mem.base);
  const std::optional<uint64_t> index = RegisterValue(regs, operand.mem.index);
  if (!segment || !base || !index) return std::nullopt;
  return *segment + *base + *index * operand.mem.scale + operand.mem.disp;
}

}  // namespace mvx
