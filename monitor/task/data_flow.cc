#include "monitor/task/data_flow.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "monitor/task/stepping.h"

namespace mvx {

namespace {

constexpr RegisterSet kStack = RegisterSet{1} << kStackPointer;

bool OnlyReadsFirstOperand(const cs_insn& instruction) {
  const std::string_view name = instruction.mnemonic;
  return instruction.id == X86_INS_CMP || instruction.id == X86_INS_TEST ||
         instruction.id == X86_INS_BT || instruction.id == X86_INS_PUSH ||
         name.starts_with("prefetch") ||
         (instruction.detail->x86.op_count == 1 &&
          (name.ends_with("mul") || name.ends_with("div"))) ||
         InGroup(instruction, CS_GRP_JUMP) || InGroup(instruction, CS_GRP_CALL);
}

// The decoder's own account of memory operands is not reliable.
bool AddOperands(const cs_insn& instruction, const user_regs_struct& regs, Flow& flow) {
  const std::string_view name = instruction.mnemonic;
  const bool replaces = name.starts_with("mov") || name.starts_with("vmov") ||
                        name.starts_with("set") || name == "pop";
  const cs_x86& detail = instruction.detail->x86;
  for (size_t i = 0; i < detail.op_count; ++i) {
    const cs_x86_op& operand = detail.operands[i];
    const bool is_written =
        (i == 0 && !OnlyReadsFirstOperand(instruction)) || instruction.id == X86_INS_XCHG;
    // The rest of a register stays.
    if (operand.type == X86_OP_REG && is_written && operand.size < 4)
      flow.reads |= SetOf(operand.reg);
    if (operand.type != X86_OP_MEM || instruction.id == X86_INS_LEA) continue;
    const std::optional<uint64_t> address = AddressOf(operand, instruction, regs);
    // The slot is mvx's own.
    if (!address || operand.mem.segment == X86_REG_GS) return false;
    flow.steers |= SetOf(operand.mem.base) | SetOf(operand.mem.index);
    if (is_written) flow.stores.push_back(Span(*address, operand.size));
    if (!is_written || !replaces) flow.loads.push_back(Span(*address, operand.size));
  }
  return true;
}

void AddStack(const cs_insn& instruction, const user_regs_struct& regs, Flow& flow) {
  if (instruction.id == X86_INS_PUSH || instruction.id == X86_INS_CALL) {
    flow.stores.push_back(Span(regs.rsp - 8, 8));
  } else if (instruction.id == X86_INS_POP || instruction.id == X86_INS_RET) {
    flow.loads.push_back(Span(regs.rsp, 8));
  } else if (instruction.id == X86_INS_LEAVE) {
    flow.loads.push_back(Span(regs.rbp, 8));
    flow.steers |= SetOf(X86_REG_RBP);
  } else {
    return;
  }
  flow.uses_stack = true;
  flow.steers |= kStack;
  flow.writes &= ~kStack;
}

// Such as `xor %eax, %eax`.
bool ClearsRegister(const cs_insn& instruction) {
  const cs_x86& detail = instruction.detail->x86;
  const std::string_view name = instruction.mnemonic;
  return name.find("xor") != std::string_view::npos && detail.op_count == 2 &&
         detail.operands[0].type == X86_OP_REG && detail.operands[1].type == X86_OP_REG &&
         detail.operands[0].reg == detail.operands[1].reg && detail.operands[0].size >= 4;
}

// It touches more than its operands say, or is an input.
bool HasHiddenEffects(const cs_insn& instruction) {
  const std::string_view name = instruction.mnemonic;
  const auto is_in_name = [name](std::string_view part) { return name.find(part) != std::string_view::npos; };
  constexpr std::array kParts = {"save",  "rstor", "env",  "maskmov", "enter", "zero", "movdir",
                                 "cpuid", "rdtsc", "base", "pkru",    "mxcsr", "xlat"};
  return (name.starts_with("rep") && instruction.id != X86_INS_RET) ||
         std::ranges::any_of(kParts, is_in_name) || InGroup(instruction, CS_GRP_PRIVILEGE);
}

}  // namespace

std::optional<Flow> FlowOf(const cs_insn& instruction, const user_regs_struct& regs) {
  Flow flow;
  if (instruction.id == X86_INS_NOP || instruction.id == X86_INS_PAUSE) return flow;
  const cs_x86& detail = instruction.detail->x86;
  if (HasHiddenEffects(instruction)) return std::nullopt;
  std::tie(flow.reads, flow.writes) = RegistersOf(instruction);
  // The decoder leaves these out.
  if (instruction.id == X86_INS_CMPXCHG || instruction.id == X86_INS_XADD)
    flow.writes |= SetOf(X86_REG_EFLAGS) |
                   SetOf(instruction.id == X86_INS_XADD ? detail.operands[1].reg : X86_REG_RAX);
  if (instruction.id == X86_INS_CMPXCHG) flow.reads |= SetOf(X86_REG_RAX);
  if (std::string_view(instruction.mnemonic).starts_with("cmov")) flow.reads |= flow.writes;
  if (ClearsRegister(instruction)) flow.reads = 0;
  if (((flow.reads | flow.writes) >> kOtherBit) != 0 ||
      !AddOperands(instruction, regs, flow))
    return std::nullopt;
  AddStack(instruction, regs, flow);
  const bool jumps = InGroup(instruction, CS_GRP_JUMP);
  flow.branches = jumps || InGroup(instruction, CS_GRP_CALL) || InGroup(instruction, CS_GRP_RET);
  if (jumps && instruction.id != X86_INS_JMP) {
    flow.reads |= SetOf(X86_REG_EFLAGS);
    flow.target = detail.operands[0].imm;
  }
  return flow;
}

}  // namespace mvx
