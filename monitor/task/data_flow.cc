#include "monitor/task/data_flow.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>
#include <tuple>

#include "monitor/task/stepping.h"

namespace mvx {

namespace {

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
    // Of a register that is written in part, the rest stays.
    if (operand.type == X86_OP_REG && (!is_written || operand.size < 4))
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

bool IsOneOf(const cs_insn& instruction, std::initializer_list<x86_insn> kinds) {
  return std::ranges::count(kinds, instruction.id) != 0;
}

// What the decoder leaves out.
void AddImplicit(const cs_insn& instruction, Flow& flow) {
  const RegisterSet flags = SetOf(X86_REG_EFLAGS);
  if (IsOneOf(instruction, {X86_INS_CMPXCHG, X86_INS_XADD, X86_INS_TEST})) flow.writes |= flags;
  if (instruction.id == X86_INS_XADD) flow.writes |= SetOf(instruction.detail->x86.operands[1].reg);
  if (instruction.id == X86_INS_CMPXCHG) flow.writes |= SetOf(X86_REG_RAX);
  if (IsOneOf(instruction, {X86_INS_CMPXCHG, X86_INS_ADCX, X86_INS_ADOX}) ||
      std::string_view(instruction.mnemonic).starts_with("cmov")) {
    flow.reads |= flow.writes & ~flags;
  }
  if (IsOneOf(instruction, {X86_INS_ADC, X86_INS_SBB, X86_INS_RCL, X86_INS_RCR, X86_INS_CMC,
                            X86_INS_ADCX, X86_INS_ADOX, X86_INS_LAHF})) {
    flow.reads |= flags;
  }
  flow.keeps_some_flags =
      IsOneOf(instruction, {X86_INS_INC, X86_INS_DEC, X86_INS_ROL, X86_INS_ROR, X86_INS_SHL,
                            X86_INS_SHR, X86_INS_SAR, X86_INS_BT, X86_INS_BTS, X86_INS_BTR,
                            X86_INS_BTC, X86_INS_CLC, X86_INS_STC, X86_INS_CLD, X86_INS_SAHF});
}

// It touches more than its operands say, or is an input.
bool HasHiddenEffects(const cs_insn& instruction) {
  const std::string_view name = instruction.mnemonic;
  const auto is_in_name = [name](std::string_view part) {
    return name.find(part) != std::string_view::npos;
  };
  constexpr std::array kParts = {"save", "rstor",  "env",   "maskmov", "enter",
                                 "zero", "movdir", "cpuid", "rdtsc",   "base",
                                 "pkru", "mxcsr",  "xlat",  "loop",    "cxz"};
  const cs_x86_op* operands = instruction.detail->x86.operands;
  if (name.find("bt") != std::string_view::npos && operands[0].type == X86_OP_MEM &&
      operands[1].type == X86_OP_REG) {
    return true;
  }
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
  AddImplicit(instruction, flow);
  if (!AddOperands(instruction, regs, flow) || ((flow.reads | flow.writes) >> kOtherBit) != 0)
    return std::nullopt;
  if (ClearsRegister(instruction)) flow.reads = 0;
  flow.moves_vector = ClearsRegister(instruction) ||
                      IsOneOf(instruction, {X86_INS_MOVAPS, X86_INS_MOVUPS, X86_INS_MOVDQA,
                                            X86_INS_MOVDQU, X86_INS_MOVD, X86_INS_MOVQ});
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
