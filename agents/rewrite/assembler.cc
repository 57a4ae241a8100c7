#include "agents/rewrite/assembler.h"

#include "proto/record.h"

namespace mvx {

// The distance counts from the end of the code so far.
void Assembler::SetDistance(size_t offset, uint64_t target) {
  const auto distance = static_cast<int64_t>(target - address());
  Store(&code_[offset], static_cast<int32_t>(distance));
  ok_ &= distance == static_cast<int32_t>(distance);
}

void Assembler::Relative(std::string_view opcode, uint64_t target) {
  Bytes(opcode);
  Value(int32_t{0});
  SetDistance(code_.size() - 4, target);
}

void Assembler::JumpThroughSlot(uint32_t offset) {
  Bytes("\x65\xff\x24\x25");
  Value(offset);
}

void Assembler::EnterAgent(uint32_t offset, ArgumentRegister where, uint64_t argument) {
  Relative(where == kInRcx ? "\x48\x8d\x0d" : "\x4c\x8d\x1d", argument);  // lea
  JumpThroughSlot(offset);
}

void Assembler::SaveRcx(uint32_t offset) {
  Bytes("\x65\x48\x89\x0c\x25");
  Value(offset);
}

void Assembler::PushAddress(uint64_t address) {
  Bytes("PP");                        // push %rax; push %rax
  Relative("\x48\x8d\x05", address);  // lea address, %rax
  Bytes("\x48\x89\x44\x24\x08\x58");  // mov %rax, 8(%rsp); pop %rax
}

void Assembler::Move(const Instruction& instruction) {
  const std::string& bytes = instruction.bytes;
  if (instruction.flow == Instruction::kBranch) {
    const char opcode[] = {0x0f, static_cast<char>(0x80 | (bytes[bytes[0] == 0x0f ? 1 : 0] & 0xf))};
    return Relative({opcode, 2}, instruction.target());
  }
  if (instruction.flow == Instruction::kCall) PushAddress(instruction.end());
  if (instruction.flow == Instruction::kCall || instruction.flow == Instruction::kJump) {
    return Jump(instruction.target());
  }
  Bytes(bytes);
  if (instruction.distance_offset == 0) return;
  SetDistance(code_.size() - bytes.size() + instruction.distance_offset,
              instruction.end() + Load<int32_t>(&bytes[instruction.distance_offset]));
}

void Assembler::MoveWithRoom(const Instruction& instruction) {
  using namespace std::string_view_literals;
  constexpr std::string_view kNoOps[] = {"", "\x90", "\x66\x90", "\x0f\x1f\x00"sv,
                                         "\x0f\x1f\x40\x00"sv};
  Move(instruction);
  if (instruction.memory() != nullptr && instruction.bytes.size() < kDetourSize) {
    Bytes(kNoOps[kDetourSize - instruction.bytes.size()]);
  }
}

}  // namespace mvx
