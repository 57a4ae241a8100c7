#include "agents/rewrite/sync/companions.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace mvx {

namespace {

// An unknown value plus a known one. Equal terms are taken to be equal values.
struct Term {
  static constexpr uint64_t kZero = 0;
  static constexpr uint64_t kStack = 1;

  uint64_t unknown = kZero;
  uint64_t offset = 0;
  // The instruction that loaded it, counting from 1.
  size_t loaded_by = 0;

  std::pair<uint64_t, uint64_t> key() const { return {unknown, offset}; }
};

uint64_t Mix(uint64_t a, uint64_t b) {
  const uint64_t product =
      (a ^ (b + 0x1234'5678'9abc'def1) * 0x9e37'79b9'7f4a'7c15) * 0xff51'afd7'ed55'8ccd;
  return (product ^ product >> 31) | 2;
}

bool IsPlainAccess(const Instruction& instruction) {
  constexpr x86_insn kIds[] = {X86_INS_MOV,    X86_INS_MOVZX, X86_INS_MOVSX,
                               X86_INS_MOVSXD, X86_INS_CMP,   X86_INS_TEST};
  return instruction.memory() != nullptr && !instruction.memory()->exotic &&
         std::ranges::count(kIds, instruction.id) != 0;
}

// Follows values through registers and the stack. Each instruction is seen once, on the first path
// that leads to it.
class Tracer {
 public:
  explicit Tracer(std::span<const Instruction> function)
      : function_(function), addresses_(function.size()), seen_(function.size()) {
    for (size_t i = 0; i < kRegisters; ++i) registers_[i] = {Mix(0, i)};
    registers_[kStackPointer] = {Term::kStack};
    for (size_t start = 0; start < function.size(); ++start) {
      // Code that nothing leads to is a case of a switch, or handles an exception.
      if (!seen_[start]) pending_.emplace_back(start, registers_);
      while (!pending_.empty()) Walk();
    }
  }

  // The address of an instruction's operand in memory.
  const Term& AddressAt(size_t index) const { return addresses_[index]; }
  const std::set<size_t>& masked_loads() const { return masked_loads_; }

 private:
  using Registers = std::array<Term, kRegisters>;

  void Walk() {
    size_t index = pending_.back().first;
    registers_ = pending_.back().second;
    pending_.pop_back();
    for (; index < function_.size() && !seen_[index]; ++index) {
      seen_[index] = true;
      const Instruction& instruction = function_[index];
      Step(instruction, index);
      const Instruction::Flow flow = instruction.flow;
      if (flow == Instruction::kBranch || flow == Instruction::kJump) {
        const auto target =
            std::ranges::lower_bound(function_, instruction.target(), {}, &Instruction::address);
        if (target != function_.end() && target->address == instruction.target()) {
          pending_.emplace_back(target - function_.begin(), registers_);
        }
      }
      if (flow == Instruction::kJump || flow == Instruction::kIndirectJump ||
          flow == Instruction::kReturn)
        return;
    }
  }

  Term AddressOf(const Operand& operand) const {
    Term address = operand.base == kNoRegister ? Term() : registers_[operand.base];
    address.offset += operand.value;
    if (operand.index != kNoRegister) {
      const Term& index = registers_[operand.index];
      address.offset += index.offset * operand.scale;
      if (index.unknown != Term::kZero) address.unknown += Mix(index.unknown, operand.scale);
    }
    return {address.unknown, address.offset};
  }

  Term ValueOf(const Operand& operand, size_t index) const {
    if (operand.type == Operand::kImmediate)
      return {Term::kZero, static_cast<uint64_t>(operand.value)};
    if (operand.type == Operand::kRegister && operand.base != kNoRegister)
      return registers_[operand.base];
    if (operand.type != Operand::kMemory) return {Mix(index, kRegisters)};
    const Term& address = addresses_[index];
    const auto spilled = stack_.find(address.key());
    return spilled != stack_.end() ? spilled->second
                                   : Term{Mix(address.unknown, address.offset), 0, index + 1};
  }

  std::optional<Term> Result(const Instruction& instruction, size_t index) {
    const auto& [to, from] = instruction.operands;
    if (instruction.id == X86_INS_MOV) return ValueOf(from, index);
    if (instruction.id == X86_INS_LEA) return addresses_[index];
    if (from.type != Operand::kImmediate) return std::nullopt;
    const Term before = ValueOf(to, index);
    if (instruction.id == X86_INS_AND && from.value == kFutureMask && before.loaded_by != 0) {
      masked_loads_.insert(before.loaded_by - 1);
    }
    if (instruction.id == X86_INS_ADD) return Term{before.unknown, before.offset + from.value};
    if (instruction.id == X86_INS_SUB) return Term{before.unknown, before.offset - from.value};
    return std::nullopt;
  }

  void Step(const Instruction& instruction, size_t index) {
    constexpr uint16_t kLostInCalls = 0x0fc7;
    if (const Operand* memory = instruction.memory()) addresses_[index] = AddressOf(*memory);
    const std::optional<Term> result = Result(instruction, index);
    const uint16_t lost = instruction.calls() ? kLostInCalls : instruction.writes;
    for (size_t i = 0; i < kRegisters; ++i) {
      if (lost >> i & 1) registers_[i] = {Mix(instruction.address, i)};
    }
    const Operand& to = instruction.operands[0];
    if (result && to.type == Operand::kRegister && to.base != kNoRegister)
      registers_[to.base] = *result;
    if (result && to.type == Operand::kMemory && addresses_[index].unknown == Term::kStack) {
      stack_[addresses_[index].key()] = *result;
    }
    // The stack pointer stays put in a function's body.
    registers_[kStackPointer] = {Term::kStack};
  }

  std::span<const Instruction> function_;
  std::vector<Term> addresses_;
  std::vector<bool> seen_;
  std::vector<std::pair<size_t, Registers>> pending_;
  Registers registers_;
  std::map<std::pair<uint64_t, uint64_t>, Term> stack_;
  std::set<size_t> masked_loads_;
};

}  // namespace

bool IsAtomic(const Instruction& instruction) {
  const Operand* memory = instruction.memory();
  // An operand with a segment prefix is thread-local.
  if (memory == nullptr || memory->exotic ||
      (!instruction.locked && instruction.id != X86_INS_XCHG))
    return false;
  const Operand& source = instruction.operands[1];
  const bool is_fence = memory->base == kStackPointer && source.type == Operand::kImmediate &&
                        source.value == 0 &&
                        (instruction.id == X86_INS_OR || instruction.id == X86_INS_ADD);
  return !is_fence;
}

bool CompanionClues::IsGlobal(uint64_t address, uint64_t size) const {
  const auto after = globals.lower_bound(address + size);
  return after != globals.begin() && std::prev(after)->second > address;
}

std::set<size_t> FindCompanions(std::span<const Instruction> function, CompanionClues& clues) {
  const Tracer tracer(function);
  std::map<uint64_t, CompanionClues> variables;
  for (size_t i = 0; i < function.size(); ++i) {
    if (!IsAtomic(function[i])) continue;
    const Term& address = tracer.AddressAt(i);
    // The bias keeps small negative offsets in order.
    const uint64_t start = address.offset + (address.unknown == Term::kZero ? 0 : UINT32_MAX);
    uint64_t& end =
        (address.unknown == Term::kZero ? clues : variables[address.unknown]).globals[start];
    end = std::max(end, start + function[i].memory()->size);
  }

  std::set<size_t> companions;
  for (size_t i = 0; i < function.size(); ++i) {
    if (!IsPlainAccess(function[i])) continue;
    const Term& address = tracer.AddressAt(i);
    const uint64_t size = function[i].memory()->size;
    if (address.unknown == Term::kZero
            ? clues.IsGlobal(address.offset, size)
            : variables[address.unknown].IsGlobal(address.offset + UINT32_MAX, size)) {
      companions.insert(i);
    }
    if (clues.has_futures && size == 4 && address.unknown != Term::kStack &&
        tracer.masked_loads().contains(i)) {
      companions.insert(i);
    }
  }
  return companions;
}

}  // namespace mvx
