#include "agents/rewrite/instruction_sizes.h"

#include <algorithm>

#include "agents/rewrite/instruction.h"

namespace mvx {

namespace {

constexpr size_t kMaxNodes = 16384;

}  // namespace

size_t InstructionSizes::At(std::string_view code) {
  size_t node = 0;
  for (const char byte : code) {
    const size_t next = nodes_[node][static_cast<uint8_t>(byte)];
    if (next == 0) break;
    if (next <= kMaxInstructionSize) return next <= code.size() ? next : 1;
    node = next - kMaxInstructionSize;
  }
  const cs_insn* instruction = Disassemble(code, 0);
  if (instruction == nullptr) return 1;
  const cs_x86_encoding& encoding = instruction->detail->x86.encoding;
  size_t fixed = instruction->size;
  for (const size_t offset : {encoding.disp_offset, encoding.imm_offset}) {
    if (offset > encoding.modrm_offset) fixed = std::min(fixed, offset);
  }
  Remember(code.substr(0, fixed), instruction->size);
  return instruction->size;
}

void InstructionSizes::Remember(std::string_view beginning, size_t size) {
  size_t node = 0;
  for (const char byte : beginning.substr(0, beginning.size() - 1)) {
    size_t next = nodes_[node][static_cast<uint8_t>(byte)];
    if (next == 0 && nodes_.size() < kMaxNodes) {
      next = nodes_[node][static_cast<uint8_t>(byte)] = nodes_.size() + kMaxInstructionSize;
      nodes_.emplace_back();
    }
    if (next <= kMaxInstructionSize) return;
    node = next - kMaxInstructionSize;
  }
  uint16_t& last = nodes_[node][static_cast<uint8_t>(beginning.back())];
  if (last == 0) last = size;
}

}  // namespace mvx
