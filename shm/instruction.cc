#include "shm/instruction.h"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <span>
#include <string_view>

namespace mvx {

namespace {

using Kind = MemoryInstruction::Kind;

constexpr uint8_t kLockPrefix = 0xf0;
constexpr uint8_t kFsPrefix = 0x64;
constexpr uint8_t kGsPrefix = 0x65;
constexpr uint8_t kOperandSizePrefix = 0x66;
constexpr uint8_t kAddressSizePrefix = 0x67;
constexpr uint8_t kXlat = 0xd7;

bool IsOneOf(unsigned id, std::initializer_list<x86_insn> ids) {
  return std::ranges::count(ids, static_cast<x86_insn>(id)) != 0;
}

bool BeginsWithOneOf(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

// The mnemonic without words like "lock" before it.
std::string_view NameOf(const cs_insn& decoded) {
  const std::string_view name = decoded.mnemonic;
  return name.substr(name.rfind(' ') + 1);
}

bool IsX87(const Encoding& encoding) {
  return encoding.map() == 0 && (encoding.opcode() & 0xf8) == 0xd8;
}

bool IsAbsoluteMove(const Encoding& encoding) {
  return encoding.map() == 0 && (encoding.opcode() & 0xfc) == 0xa0;
}

// The instructions that can be locked.
std::optional<Modification> ModificationOf(unsigned id) {
  using enum AccessKind;
  using enum Modification::Steps;
  struct Row {
    x86_insn id;
    AccessKind kind;
    int steps = 0;
    int32_t immediate = 0;
  };
  static constexpr Row kRows[] = {
      {X86_INS_ADD, kAdd},
      {X86_INS_XADD, kAdd},
      {X86_INS_ADC, kAdd, kAddsCarry},
      {X86_INS_SUB, kAdd, kNegated},
      {X86_INS_SBB, kAdd, kAddsCarry | kNegated},
      {X86_INS_INC, kAdd, 0, 1},
      {X86_INS_DEC, kAdd, 0, -1},
      {X86_INS_NEG, kNegate},
      {X86_INS_NOT, kXor, 0, -1},
      {X86_INS_AND, kAnd},
      {X86_INS_OR, kOr},
      {X86_INS_XOR, kXor},
      {X86_INS_BTR, kAnd, kSelectsBit | kInverted},
      {X86_INS_BTS, kOr, kSelectsBit},
      {X86_INS_BTC, kXor, kSelectsBit},
      {X86_INS_XCHG, kExchange},
      {X86_INS_CMPXCHG, kCompareExchange},
      {X86_INS_CMPXCHG8B, kCompareExchange, kPairs},
      {X86_INS_CMPXCHG16B, kCompareExchange, kPairs},
  };
  const Row* row = std::ranges::find(kRows, static_cast<x86_insn>(id), &Row::id);
  if (row == std::end(kRows)) return std::nullopt;
  return Modification{
      .kind = row->kind, .steps = static_cast<uint8_t>(row->steps), .immediate = row->immediate};
}

// For a memory operand that comes first, which is where a destination stands. Capstone's own flags
// for this are wrong for many instructions.
Kind KindOfFirstOperand(const cs_insn& decoded, const Encoding& encoding) {
  const std::string_view name = NameOf(decoded);
  if (IsX87(encoding)) {
    return BeginsWithOneOf(name, {"fst", "fist", "fnst", "fbstp", "fnsave"}) ? Kind::kStore
                                                                             : Kind::kLoad;
  }
  if (decoded.id == X86_INS_CALL) return Kind::kCall;
  if (decoded.id == X86_INS_JMP) return Kind::kJump;
  if (BeginsWithOneOf(name, {"clflush", "clwb"})) return Kind::kLoad;
  if (ModificationOf(decoded.id)) return Kind::kModify;
  if (IsOneOf(decoded.id, {X86_INS_SHL, X86_INS_SAL, X86_INS_SHR, X86_INS_SAR, X86_INS_ROL,
                           X86_INS_ROR, X86_INS_RCL, X86_INS_RCR, X86_INS_SHLD, X86_INS_SHRD})) {
    return Kind::kRewrite;
  }
  const bool reads = IsOneOf(
      decoded.id, {X86_INS_CMP, X86_INS_TEST, X86_INS_BT, X86_INS_PUSH, X86_INS_MUL, X86_INS_IMUL,
                   X86_INS_DIV, X86_INS_IDIV, X86_INS_LDMXCSR, X86_INS_VLDMXCSR, X86_INS_FXRSTOR,
                   X86_INS_FXRSTOR64, X86_INS_VERR, X86_INS_VERW});
  return reads ? Kind::kLoad : Kind::kStore;
}

// Where capstone's size is not the operand's.
uint32_t SizeOf(const cs_insn& decoded, const cs_x86_op& operand) {
  const std::string_view name = NameOf(decoded);
  if (BeginsWithOneOf(name, {"fxsave", "fxrstor"})) return 512;
  if (name == "fnsave" || name == "frstor") return 108;
  if (name == "fnstenv" || name == "fldenv") return 28;
  if (name == "fbld" || name == "fbstp") return 10;
  if (name == "fnstsw") return 2;
  if (name.starts_with("vgf2p8affine") && operand.size == 1) return 8;
  if (BeginsWithOneOf(name, {"clflush", "clwb"})) return 1;
  return operand.size;
}

// What a displacement of one byte counts. Capstone has it wrong for vmovq.
int64_t DisplacementUnit(std::string_view name, const MemoryInstruction& instruction) {
  if (instruction.encoding.family() != Encoding::kEvex) return 1;
  if (!BeginsWithOneOf(name, {"vcompress", "vpcompress", "vexpand", "vpexpand"}))
    return instruction.size;
  return (name.ends_with('b') || name.ends_with('w') ? 1 : 4)
         << (instruction.encoding.wide() ? 1 : 0);
}

bool DescribeString(MemoryInstruction& instruction) {
  const Encoding& encoding = instruction.encoding;
  const int operation = encoding.opcode() & ~1;
  if (encoding.map() != 0 || operation < 0xa4 || operation > 0xae || operation == 0xa8) {
    return false;
  }
  instruction.kind = operation == 0xa4   ? Kind::kMoveString
                     : operation == 0xaa ? Kind::kStoreString
                                         : Kind::kScanString;
  instruction.size = !(encoding.opcode() & 1)                 ? 1
                     : encoding.wide()                        ? 8
                     : encoding.HasPrefix(kOperandSizePrefix) ? 2
                                                              : 4;
  return true;
}

bool DescribeGather(MemoryInstruction& instruction) {
  const Encoding& encoding = instruction.encoding;
  const int operation = encoding.opcode() & ~3;
  const bool evex = encoding.family() == Encoding::kEvex;
  if (encoding.family() == Encoding::kLegacy || encoding.map() != 2 ||
      (operation != 0x90 && (operation != 0xa0 || !evex))) {
    return false;
  }
  instruction.kind = operation == 0x90 ? Kind::kGather : Kind::kScatter;
  instruction.size = encoding.wide() ? 8 : 4;
  instruction.address = encoding.Address(evex ? instruction.size : 1, true);
  return true;
}

// Those whose operand no ModRM byte names.
bool DescribeImplicit(const cs_insn& decoded, MemoryInstruction& instruction) {
  const Encoding& encoding = instruction.encoding;
  if (IsOneOf(decoded.id, {X86_INS_MASKMOVQ, X86_INS_MASKMOVDQU, X86_INS_VMASKMOVDQU})) {
    instruction.kind = Kind::kStore;
    instruction.size = decoded.id == X86_INS_MASKMOVQ ? 8 : 16;
    instruction.address.base = kRdi;
    instruction.through_rdi = instruction.masked = true;
  } else if (encoding.map() == 0 && encoding.opcode() == kXlat) {
    instruction.size = 1;
    instruction.address.base = kRbx;
    instruction.addend = MemoryInstruction::kAl;
  } else if (IsAbsoluteMove(encoding)) {
    const cs_x86_op& memory = decoded.detail->x86.operands[encoding.opcode() & 2 ? 0 : 1];
    instruction.kind = encoding.opcode() & 2 ? Kind::kStore : Kind::kLoad;
    instruction.size = memory.size;
    instruction.address.displacement = memory.mem.disp;
  } else {
    return false;
  }
  return true;
}

Modification ModificationIn(const cs_insn& decoded, const MemoryInstruction& instruction) {
  Modification how = ModificationOf(decoded.id).value_or(Modification());
  how.atomic = instruction.encoding.HasPrefix(kLockPrefix) || decoded.id == X86_INS_XCHG;
  const cs_x86& detail = decoded.detail->x86;
  for (const cs_x86_op& operand : std::span(detail.operands, detail.op_count)) {
    if (operand.type == X86_OP_IMM) how.immediate = static_cast<int32_t>(operand.imm);
    if (operand.type != X86_OP_REG) continue;
    how.source = static_cast<uint8_t>(instruction.encoding.reg());
    if (instruction.size == 1 && instruction.encoding.reg_is_high_byte()) {
      how.source -= 4;
      how.steps |= Modification::kHighByte;
    }
  }
  return how;
}

// An agent runs a store before it knows where the bytes go, so that must have no other effect. A
// division could fault on the copy, at an address that a variant on the other path has not.
bool SuitsAgent(const cs_insn& decoded, const MemoryInstruction& instruction) {
  const Encoding& encoding = instruction.encoding;
  constexpr uint32_t kLargestOperand = 64;
  if (instruction.kind > Kind::kModify || instruction.masked || instruction.address.relative ||
      instruction.addend != MemoryInstruction::kNothing || instruction.size > kLargestOperand ||
      encoding.HasPrefix(kFsPrefix) || encoding.HasPrefix(kAddressSizePrefix)) {
    return false;
  }
  if (instruction.kind == Kind::kStore) return !instruction.x87 && decoded.id != X86_INS_POP;
  return !IsOneOf(decoded.id, {X86_INS_DIV, X86_INS_IDIV});
}

bool DescribeOperand(const cs_insn& decoded, MemoryInstruction& instruction) {
  const Encoding& encoding = instruction.encoding;
  const cs_x86& detail = decoded.detail->x86;
  const std::span operands(detail.operands, detail.op_count);
  const auto memory = std::ranges::find(operands, X86_OP_MEM, &cs_x86_op::type);
  const std::string_view name = NameOf(decoded);
  // What xsave touches depends on the host. The others leave 64-bit mode or have a second operand.
  if (memory == operands.end() || !encoding.names_memory() ||
      BeginsWithOneOf(name, {"xsave", "xrstor", "lcall", "ljmp", "movdir64b"})) {
    return false;
  }
  instruction.size = SizeOf(decoded, *memory);
  instruction.address = encoding.Address(DisplacementUnit(name, instruction), false);
  if (memory == operands.begin() || decoded.id == X86_INS_XCHG) {
    instruction.kind = KindOfFirstOperand(decoded, encoding);
  }
  if (instruction.kind == Kind::kModify)
    instruction.modification = ModificationIn(decoded, instruction);
  if (IsOneOf(decoded.id, {X86_INS_BT, X86_INS_BTS, X86_INS_BTR, X86_INS_BTC}) &&
      operands.back().type == X86_OP_REG) {
    instruction.addend = MemoryInstruction::kBitOffset;
  }
  // pop computes its address after it has moved the stack pointer.
  if (decoded.id == X86_INS_POP && instruction.address.base == kRsp) {
    instruction.address.displacement += instruction.size;
  }
  instruction.masked = encoding.mask() != 0 || name.find("maskmov") != std::string_view::npos;
  instruction.x87 = IsX87(encoding);
  instruction.suits_agent = SuitsAgent(decoded, instruction);
  return instruction.size != 0;
}

}  // namespace

std::optional<MemoryInstruction> DescribeInstruction(const cs_insn& decoded) {
  const std::optional<Encoding> encoding =
      Encoding::Parse({reinterpret_cast<const char*>(decoded.bytes), decoded.size});
  if (!encoding || encoding->HasPrefix(kGsPrefix)) return std::nullopt;
  MemoryInstruction instruction;
  instruction.encoding = *encoding;
  instruction.length = static_cast<uint8_t>(decoded.size);
  const bool plain = !encoding->HasPrefix(kFsPrefix) && !encoding->HasPrefix(kAddressSizePrefix);
  if (DescribeString(instruction) || DescribeGather(instruction) ||
      DescribeImplicit(decoded, instruction)) {
    return plain ? std::optional(instruction) : std::nullopt;
  }
  return DescribeOperand(decoded, instruction) ? std::optional(instruction) : std::nullopt;
}

uint64_t MemoryInstruction::AddressIn(const uint64_t* registers, uint64_t next,
                                      uint64_t fs_base) const {
  uint64_t sum = address.displacement + (address.relative ? next : 0);
  if (address.base != AddressForm::kNone) sum += registers[address.base];
  if (address.index != AddressForm::kNone) sum += registers[address.index] * address.scale;
  if (addend == kAl) sum += registers[kRax] & 0xff;
  if (addend == kBitOffset) {
    const int unused = 64 - 8 * static_cast<int>(size);
    const int64_t bit = static_cast<int64_t>(registers[encoding.reg()] << unused) >> unused;
    sum += (bit >> std::countr_zero(8 * size)) * size;
  }
  if (encoding.HasPrefix(kAddressSizePrefix)) sum = static_cast<uint32_t>(sum);
  return sum + (encoding.HasPrefix(kFsPrefix) ? fs_base : 0);
}

std::string MemoryInstruction::OnCopy(int32_t offset) const {
  if (addend == kAl) {
    constexpr std::string_view kLoadAl = {"\x8a\0", 2};
    return Encoding::Parse(kLoadAl).value_or(Encoding()).OnCopy(offset);
  }
  return IsAbsoluteMove(encoding) ? encoding.AbsoluteMoveOnCopy(offset) : encoding.OnCopy(offset);
}

}  // namespace mvx
