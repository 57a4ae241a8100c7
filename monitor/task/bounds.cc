#include "monitor/task/bounds.h"

#include <algorithm>
#include <bit>
#include <span>

#include "monitor/task/general_registers.h"

namespace mvx {

namespace {

using Interval = Bounds::Interval;

// Sums and products of a few values up to this cannot wrap around.
constexpr uint64_t kSmall = uint64_t{1} << 48;

// The value's low `size` bytes.
Interval Truncated(Interval value, size_t size) {
  const uint64_t most = size >= 8 ? UINT64_MAX : (uint64_t{1} << 8 * size) - 1;
  return value.high <= most ? value : Interval{0, most};
}

Interval Sum(Interval one, Interval other) {
  if (one.high > kSmall || other.high > kSmall) return {};
  return {one.low + other.low, one.high + other.high};
}

Interval Times(Interval value, uint64_t factor) {
  return value.high > kSmall / factor ? Interval()
                                      : Interval{value.low * factor, value.high * factor};
}

}  // namespace

void Bounds::Fix(const user_regs_struct& regs, RegisterSet varying) {
  thread_pointer_ = regs.fs_base;
  for (size_t i = 0; i < kRegisters; ++i) {
    const uint64_t value = regs.*kGeneralRegisters[i];
    if (!(varying >> i & 1)) registers_[i] = {value, value};
  }
}

Interval Bounds::OfRegister(unsigned name) const {
  if (name == X86_REG_INVALID) return {0, 0};
  const auto number = static_cast<size_t>(std::countr_zero(SetOf(name)));
  const bool is_high_byte =
      name == X86_REG_AH || name == X86_REG_BH || name == X86_REG_CH || name == X86_REG_DH;
  return number < kRegisters && !is_high_byte ? registers_[number] : Interval();
}

Interval Bounds::Of(const cs_x86_op& operand) const {
  const auto constant = static_cast<uint64_t>(operand.imm);
  return Truncated(operand.type == X86_OP_REG   ? OfRegister(operand.reg)
                   : operand.type == X86_OP_IMM ? Interval{constant, constant}
                                                : Interval(),
                   operand.size);
}

std::optional<Interval> Bounds::OfAddress(const cs_insn& instruction) const {
  const cs_x86& detail = instruction.detail->x86;
  const std::span operands(detail.operands, detail.op_count);
  if (std::ranges::count(operands, X86_OP_MEM, &cs_x86_op::type) != 1) return std::nullopt;
  const x86_op_mem& memory = std::ranges::find(operands, X86_OP_MEM, &cs_x86_op::type)->mem;
  const Interval sum = Sum(OfRegister(memory.base), Times(OfRegister(memory.index), memory.scale));
  const uint64_t shift = memory.disp + (memory.segment == X86_REG_FS ? thread_pointer_ : 0);
  if (sum.high == UINT64_MAX || sum.low + shift > sum.high + shift) return std::nullopt;
  return Interval{sum.low + shift, sum.high + shift};
}

// Of what the instruction leaves in its first operand.
Interval Bounds::OfResult(const cs_insn& instruction) const {
  const cs_x86_op* operands = instruction.detail->x86.operands;
  const Interval first = Of(operands[0]);
  const Interval second = Of(operands[1]);
  const bool shifts_by_constant = second.low == second.high && second.low < 8U * operands[0].size;
  switch (instruction.id) {
    case X86_INS_MOV:
    case X86_INS_MOVZX:
      return second;
    case X86_INS_MOVSXD:
      return second.high <= INT32_MAX ? second : Interval();
    case X86_INS_AND:
      return {0, std::min(first.high, second.high)};
    case X86_INS_ADD:
      return Sum(first, second);
    case X86_INS_LEA:
      return OfAddress(instruction).value_or(Interval());
    case X86_INS_SHL:
      return shifts_by_constant ? Times(first, uint64_t{1} << second.low) : Interval();
    case X86_INS_SHR:
      return shifts_by_constant ? Interval{first.low >> second.low, first.high >> second.low}
                                : Interval();
    default:
      return {};
  }
}

void Bounds::Follow(const cs_insn& instruction, RegisterSet written) {
  // It only widens eax.
  if (instruction.id == X86_INS_CDQE && registers_[0].high <= INT32_MAX) return;
  const cs_x86& detail = instruction.detail->x86;
  const cs_x86_op& first = detail.operands[0];
  const bool replaces = detail.op_count == 2 && first.type == X86_OP_REG && first.size >= 4;
  const Interval result = replaces ? Truncated(OfResult(instruction), first.size) : Interval();
  for (size_t i = 0; i < kRegisters; ++i) {
    if (!(written >> i & 1)) continue;
    registers_[i] = replaces && SetOf(first.reg) >> i == 1 ? result : Interval();
  }
}

}  // namespace mvx
