#include "agents/rewrite/instruction.h"

#include <algorithm>
#include <span>

#include "proto/record.h"

namespace mvx {

namespace {

#define MVX_NUMBERED(n) {X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B}
constexpr x86_reg kNames[kRegisters][5] = {
    {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
    {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
    {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
    {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
    {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
    {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
    {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
    {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    MVX_NUMBERED(8),
    MVX_NUMBERED(9),
    MVX_NUMBERED(10),
    MVX_NUMBERED(11),
    MVX_NUMBERED(12),
    MVX_NUMBERED(13),
    MVX_NUMBERED(14),
    MVX_NUMBERED(15)};
#undef MVX_NUMBERED

constexpr auto kNumberOf = [] {
  std::array<int8_t, X86_REG_ENDING> numbers = {};
  numbers.fill(kNoRegister);
  for (size_t number = 0; number < kRegisters; ++number) {
    for (const x86_reg name : kNames[number]) numbers[name] = static_cast<int8_t>(number);
  }
  numbers[X86_REG_INVALID] = kNoRegister;
  return numbers;
}();

csh Capstone() {
  static const csh handle = [] {
    csh opened = 0;
    cs_open(CS_ARCH_X86, CS_MODE_64, &opened);
    cs_option(opened, CS_OPT_DETAIL, CS_OPT_ON);
    return opened;
  }();
  return handle;
}

uint16_t BitOf(unsigned name) {
  return kNumberOf[name] == kNoRegister ? 0 : static_cast<uint16_t>(1U << kNumberOf[name]);
}

Operand Reduce(const cs_insn& instruction, const cs_x86_op& from) {
  Operand operand = {.size = from.size};
  if (from.type == X86_OP_REG) {
    operand.type = Operand::kRegister;
    operand.base = kNumberOf[from.reg];
  } else if (from.type == X86_OP_IMM) {
    operand.type = Operand::kImmediate;
    operand.value = from.imm;
  } else if (from.type == X86_OP_MEM) {
    operand.type = Operand::kMemory;
    operand.base = kNumberOf[from.mem.base];
    operand.index = kNumberOf[from.mem.index];
    operand.scale = static_cast<uint8_t>(from.mem.scale);
    operand.relative = from.mem.base == X86_REG_RIP;
    operand.value = from.mem.disp;
    if (operand.relative) {
      operand.value = static_cast<int64_t>(instruction.address + instruction.size + from.mem.disp);
    }
    operand.exotic = from.mem.segment == X86_REG_FS || from.mem.segment == X86_REG_GS ||
                     instruction.detail->x86.addr_size != 8 ||
                     (operand.index == kNoRegister && from.mem.index != X86_REG_INVALID &&
                      from.mem.index != X86_REG_RIZ);
  }
  return operand;
}

Instruction::Flow FlowOf(const cs_insn& instruction) {
  const bool direct = instruction.detail->x86.operands[0].type == X86_OP_IMM;
  const uint8_t* bytes = instruction.bytes;
  if ((bytes[0] & 0xf0) == 0x70 || (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80)) {
    return Instruction::kBranch;
  }
  if (instruction.id == X86_INS_JMP)
    return direct ? Instruction::kJump : Instruction::kIndirectJump;
  if (instruction.id == X86_INS_CALL)
    return direct ? Instruction::kCall : Instruction::kIndirectCall;
  if (instruction.id == X86_INS_RET) return Instruction::kReturn;
  for (const unsigned group : {CS_GRP_JUMP, CS_GRP_CALL, CS_GRP_RET, CS_GRP_INT, CS_GRP_IRET,
                               CS_GRP_PRIVILEGE, CS_GRP_BRANCH_RELATIVE}) {
    if (InGroup(instruction, group)) return Instruction::kFixed;
  }
  const bool traps = instruction.id == X86_INS_UD2 || instruction.id == X86_INS_CPUID ||
                     instruction.id == X86_INS_RDTSC || instruction.id == X86_INS_RDTSCP;
  return traps ? Instruction::kFixed : Instruction::kOn;
}

}  // namespace

const Operand* Instruction::memory() const {
  const auto* found = std::ranges::find(operands, Operand::kMemory, &Operand::type);
  return found != operands.end() ? found : nullptr;
}

const cs_insn* Disassemble(std::string_view code, uint64_t address) {
  static cs_insn* const result = cs_malloc(Capstone());
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  size_t size = code.size();
  return cs_disasm_iter(Capstone(), &bytes, &size, &address, result) ? result : nullptr;
}

bool InGroup(const cs_insn& instruction, unsigned group) {
  return cs_insn_group(Capstone(), &instruction, group);
}

Instruction DecodeInstruction(std::string_view code, uint64_t address) {
  const cs_insn* decoded = Disassemble(code, address);
  Instruction instruction;
  instruction.address = address;
  instruction.bytes = code.substr(0, decoded != nullptr ? decoded->size : 1);
  if (decoded == nullptr) return instruction;

  const cs_x86& detail = decoded->detail->x86;
  instruction.id = static_cast<x86_insn>(decoded->id);
  instruction.flow = FlowOf(*decoded);
  instruction.locked = detail.prefix[0] == X86_PREFIX_LOCK;
  instruction.modrm_offset = detail.encoding.modrm_offset;
  for (const uint16_t name :
       std::span(decoded->detail->regs_write, decoded->detail->regs_write_count)) {
    instruction.writes |= BitOf(name);
  }
  for (size_t i = 0; i < detail.op_count; ++i) {
    const cs_x86_op& operand = detail.operands[i];
    if (i < instruction.operands.size()) instruction.operands[i] = Reduce(*decoded, operand);
    if (operand.type == X86_OP_REG && (operand.access & CS_AC_WRITE)) {
      instruction.writes |= BitOf(operand.reg);
    }
    if (operand.type != X86_OP_MEM) continue;
    if (operand.mem.base == X86_REG_EIP) instruction.flow = Instruction::kFixed;
    if (operand.mem.base != X86_REG_RIP) continue;
    const size_t at = instruction.modrm_offset + 1;
    if (at + 4 <= decoded->size && Load<int32_t>(&code[at]) == operand.mem.disp) {
      instruction.distance_offset = static_cast<uint8_t>(at);
    } else {
      instruction.flow = Instruction::kFixed;
    }
  }
  return instruction;
}

std::vector<Instruction> DecodeAll(std::string_view code, uint64_t address) {
  std::vector<Instruction> instructions;
  for (size_t at = 0; at < code.size(); at += instructions.back().bytes.size()) {
    instructions.push_back(DecodeInstruction(code.substr(at), address + at));
  }
  return instructions;
}

RegisterSet SetOf(unsigned name) {
  if (name == X86_REG_INVALID || name == X86_REG_RIP || name == X86_REG_FS) return 0;
  if (kNumberOf[name] != kNoRegister) return RegisterSet{1} << kNumberOf[name];
  if (name >= X86_REG_XMM0 && name <= X86_REG_XMM15)
    return RegisterSet{1} << (kFirstVectorBit + name - X86_REG_XMM0);
  return RegisterSet{1} << (name == X86_REG_EFLAGS ? kFlagsBit : kOtherBit);
}

std::pair<RegisterSet, RegisterSet> RegistersOf(const cs_insn& instruction) {
  cs_regs names[2];
  uint8_t counts[2] = {};
  cs_regs_access(Capstone(), &instruction, names[0], &counts[0], names[1], &counts[1]);
  RegisterSet sets[2] = {};
  for (size_t side = 0; side < 2; ++side) {
    for (size_t i = 0; i < counts[side]; ++i) sets[side] |= SetOf(names[side][i]);
  }
  return {sets[0], sets[1]};
}

std::vector<size_t> BoundariesBefore(std::string_view code, size_t end) {
  constexpr size_t kUnknown = 0;
  constexpr size_t kInvalid = SIZE_MAX / 2;
  std::vector<size_t> sizes(end, kUnknown);
  std::vector<size_t> votes(end, 0);
  size_t sequences = 0;
  for (size_t start = 0; start < std::min(kMaxInstructionSize, end); ++start) {
    size_t at = start;
    for (; at < end; at += sizes[at]) {
      if (sizes[at] != kUnknown) continue;
      const cs_insn* instruction = Disassemble(code.substr(at), 0);
      sizes[at] = instruction != nullptr ? instruction->size : kInvalid;
    }
    if (at != end) continue;
    ++sequences;
    for (at = start; at < end; at += sizes[at]) ++votes[at];
  }
  std::vector<size_t> boundaries;
  for (size_t at = 0; at < end && sequences > 0; ++at) {
    if (votes[at] == sequences) boundaries.push_back(at);
  }
  return boundaries;
}

}  // namespace mvx
