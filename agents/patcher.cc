#include "agents/patcher.h"

#include <vector>

#include "agents/disassembler.h"
#include "proto/record.h"

namespace mvx {

namespace {

constexpr std::string_view kSyscall = "\x0f\x05";
constexpr size_t kJumpSize = 5;
constexpr size_t kMaxMoved = 10;

// Appends code that ends with a 32-bit distance to `target`.
bool AppendRelative(std::string& code, uint64_t code_address, std::string_view opcode,
                    uint64_t target) {
  code += opcode;
  const auto distance = static_cast<int64_t>(target - (code_address + code.size() + 4));
  code.append(reinterpret_cast<const char*>(&distance), 4);
  return distance == static_cast<int32_t>(distance);
}

// The condition code of a conditional jump, or -1.
int ConditionOf(const cs_insn& instruction) {
  if ((instruction.bytes[0] & 0xf0) == 0x70) return instruction.bytes[0] & 0xf;
  const bool near = instruction.bytes[0] == 0x0f && (instruction.bytes[1] & 0xf0) == 0x80;
  return near ? instruction.bytes[1] & 0xf : -1;
}

// Whether the instruction does the same anywhere, and can go on to the next one.
bool CanMove(const Disassembler& disassembler, const cs_insn& instruction) {
  if (ConditionOf(instruction) >= 0) return true;
  for (const unsigned group : {CS_GRP_JUMP, CS_GRP_CALL, CS_GRP_RET, CS_GRP_INT, CS_GRP_IRET,
                               CS_GRP_PRIVILEGE, CS_GRP_BRANCH_RELATIVE}) {
    if (disassembler.InGroup(instruction, group)) return false;
  }
  return instruction.id != X86_INS_UD2 && instruction.id != X86_INS_CPUID;
}

bool AppendMoved(std::string& code, uint64_t code_address, const cs_insn& instruction) {
  const cs_x86& detail = instruction.detail->x86;
  if (const int condition = ConditionOf(instruction); condition >= 0) {
    const char opcode[] = {0x0f, static_cast<char>(0x80 | condition)};
    return AppendRelative(code, code_address, {opcode, 2}, detail.operands[0].imm);
  }
  const size_t start = code.size();
  code.append(reinterpret_cast<const char*>(instruction.bytes), instruction.size);
  for (size_t i = 0; i < detail.op_count; ++i) {
    const cs_x86_op& operand = detail.operands[i];
    if (operand.type != X86_OP_MEM || operand.mem.base != X86_REG_RIP) continue;
    const auto distance =
        static_cast<int64_t>(operand.mem.disp + instruction.address - (code_address + start));
    if (distance != static_cast<int32_t>(distance)) return false;
    Store(&code[start + detail.encoding.disp_offset], static_cast<int32_t>(distance));
  }
  return true;
}

}  // namespace

std::optional<SitePatch> PatchSite(std::string_view code, uint64_t site,
                                   uint64_t trampoline_address) {
  if (!code.ends_with(kSyscall)) return std::nullopt;
  Disassembler& disassembler = SharedDisassembler();
  const size_t end = code.size() - kSyscall.size();
  const uint64_t base = site - end;
  const std::vector<size_t> boundaries = disassembler.BoundariesBefore(code, end);

  size_t first = end;
  size_t replaced = 0;
  for (size_t moved = 1; replaced < kJumpSize; ++moved) {
    if (moved > boundaries.size() || moved > kMaxMoved) return std::nullopt;
    const size_t at = boundaries[boundaries.size() - moved];
    const cs_insn* instruction = disassembler.Decode(code.substr(at), base + at);
    if (at + instruction->size != first || !CanMove(disassembler, *instruction))
      return std::nullopt;
    first = at;
    replaced = instruction->size;
  }

  SitePatch patch = {.address = base + first, .jump = {}, .trampoline = {}};
  for (size_t at = first; at < end;) {
    const cs_insn* instruction = disassembler.Decode(code.substr(at), base + at);
    if (!AppendMoved(patch.trampoline, trampoline_address, *instruction)) return std::nullopt;
    at += instruction->size;
  }
  constexpr std::string_view kLoadReturnAddress = "\x48\x8d\x0d";            // lea X(%rip), %rcx
  constexpr std::string_view kEnterAgent = {"\x65\xff\x24\x25\0\0\0\0", 8};  // jmp *%gs:0
  if (!AppendRelative(patch.trampoline, trampoline_address, kLoadReturnAddress,
                      site + kSyscall.size()) ||
      !AppendRelative(patch.jump, patch.address, "\xe9", trampoline_address)) {
    return std::nullopt;
  }
  patch.trampoline += kEnterAgent;
  patch.jump.resize(replaced, '\x90');
  return patch;
}

}  // namespace mvx
