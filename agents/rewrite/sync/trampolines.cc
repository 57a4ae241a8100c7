#include "agents/rewrite/sync/trampolines.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

namespace mvx {

namespace {

using namespace std::string_view_literals;

// An instruction's bytes, around its operand in memory.
struct InstructionParts {
  std::string prefixes;
  uint8_t rex = 0;
  std::string_view opcode;
  uint8_t modrm = 0;
  // The SIB byte and the displacement.
  std::string_view address;
  std::string_view immediate;
};

// Empty for VEX and EVEX. It leaves out the prefixes for locks and segments.
std::optional<InstructionParts> Split(const Instruction& instruction) {
  const std::string_view bytes = instruction.bytes;
  const size_t modrm = instruction.modrm_offset;
  if (modrm == 0 || modrm >= bytes.size()) return std::nullopt;
  InstructionParts parts;
  size_t at = 0;
  for (;
       at < modrm && "\xf0\xf2\xf3\x66\x26\x2e\x36\x3e"sv.find(bytes[at]) != std::string_view::npos;
       ++at) {
    if (bytes[at] == '\x66' || (!instruction.locked && (bytes[at] & 0xfe) == 0xf2))
      parts.prefixes += bytes[at];
  }
  if (at < modrm && (bytes[at] & 0xf0) == 0x40) parts.rex = bytes[at++];
  parts.opcode = bytes.substr(at, modrm - at);
  if (parts.opcode.empty() || (parts.opcode.size() > 1 && parts.opcode[0] != 0x0f))
    return std::nullopt;

  parts.modrm = bytes[modrm];
  const int mode = parts.modrm >> 6;
  const bool has_sib = mode != 3 && (parts.modrm & 7) == 4 && modrm + 1 < bytes.size();
  const bool lacks_base = mode == 0 && (bytes[has_sib ? modrm + 1 : modrm] & 7) == 5;
  parts.address = bytes.substr(modrm + 1, (has_sib ? 1 : 0) + (mode == 1                 ? 1
                                                               : mode == 2 || lacks_base ? 4
                                                                                         : 0));
  parts.immediate = bytes.substr(modrm + 1 + parts.address.size());
  return parts;
}

bool IsMove(const Instruction& instruction) {
  constexpr x86_insn kMoves[] = {X86_INS_MOV,    X86_INS_MOVZX,  X86_INS_MOVSX,  X86_INS_MOVSXD,
                                 X86_INS_MOVSS,  X86_INS_MOVSD,  X86_INS_MOVD,   X86_INS_MOVQ,
                                 X86_INS_MOVUPS, X86_INS_MOVAPS, X86_INS_MOVUPD, X86_INS_MOVAPD,
                                 X86_INS_MOVDQU, X86_INS_MOVDQA};
  return std::ranges::count(kMoves, instruction.id) != 0;
}

AccessSite::Kind KindOf(const SyncSite& site, const Instruction& instruction) {
  const AccessSite::Kind load = site.spins ? AccessSite::kPoll : AccessSite::kLoad;
  if (IsMove(instruction)) {
    return instruction.operands[0].type == Operand::kMemory ? AccessSite::kStore : load;
  }
  return instruction.id == X86_INS_CMP || instruction.id == X86_INS_TEST ? load
                                                                         : AccessSite::kUpdate;
}

// The same instruction on %gs:MVX_SYNC_CELL, and a return.
std::string OnCell(const Instruction& instruction) {
  const InstructionParts parts = Split(instruction).value_or(InstructionParts());
  Assembler out(0);
  out.Bytes("\x65" + parts.prefixes);
  if (parts.rex != 0) out.Value(static_cast<uint8_t>(parts.rex & ~3));
  out.Bytes(parts.opcode);
  out.Value(static_cast<uint8_t>((parts.modrm & 0x38) | 4));
  out.Bytes("%");
  out.Value(uint32_t{MVX_SYNC_CELL});
  out.Bytes(parts.immediate);
  out.Bytes("\xc3");
  return out.code();
}

void WriteAccess(AccessSite::Kind kind, const Instruction& instruction, Assembler& out) {
  constexpr size_t kEntrySize = 24;
  constexpr size_t kCheckpointSize = 7;
  const uint64_t start = out.address();
  const uint64_t here = start + kEntrySize;
  out.Bytes("\x65\x48\x89\x0c\x25");  // mov %rcx, %gs:MVX_SYNC_SPARE
  out.Value(uint32_t{MVX_SYNC_SPARE});
  out.Relative("\x48\x8d\x0d", here);  // lea here, %rcx
  out.JumpThroughSlot(MVX_SYNC_ACCESS);

  AccessSite site = {.origin = static_cast<int32_t>(instruction.address - here), .kind = kind};
  std::string on_cell;
  if (kind < AccessSite::kBeginStretch) {
    const Operand& memory = *instruction.memory();
    site.displacement = static_cast<int32_t>(memory.value - (memory.relative ? here : 0));
    site.size = memory.size;
    site.base = memory.relative ? AccessSite::kHere : memory.base;
    site.index = memory.index;
    site.scale = memory.scale;
    const bool tests_bit = instruction.id == X86_INS_BT || instruction.id == X86_INS_BTS ||
                           instruction.id == X86_INS_BTR || instruction.id == X86_INS_BTC;
    if (tests_bit) site.bit = instruction.operands[1].base;
    on_cell = OnCell(instruction);
  }
  site.on_cell = sizeof site;
  const auto checkpoint = static_cast<uint8_t>(site.on_cell + on_cell.size());
  const auto original = static_cast<uint8_t>(checkpoint + kCheckpointSize);
  site.resume[static_cast<size_t>(Resumption::kCheckpoint)] = checkpoint;
  site.resume[static_cast<size_t>(Resumption::kOriginal)] = original;
  site.resume[static_cast<size_t>(Resumption::kDone)] =
      static_cast<uint8_t>(original + std::max(instruction.bytes.size(), kDetourSize));
  out.Value(site);
  out.Bytes(on_cell);
  out.Bytes(kCheckpointInstruction);
  out.Jump(start);
  out.MoveWithRoom(instruction);
}

// The function is in r11.
void EnterWrapper(SectionKind kind, Assembler& out) {
  out.Bytes("\x41\xba");  // mov $kind, %r10d
  out.Value(static_cast<uint32_t>(kind));
  out.JumpThroughSlot(MVX_SYNC_WRAPPER);
}

void WriteFunction(SectionKind kind, const Instruction& first, Assembler& out) {
  constexpr size_t kEntrySize = 21;
  out.Relative("\x4c\x8d\x1d", out.address() + kEntrySize);  // lea original, %r11
  EnterWrapper(kind, out);
  out.Move(first);
}

void WriteCallback(const Instruction& call, Assembler& out) {
  const InstructionParts parts = Split(call).value_or(InstructionParts());
  out.Value(static_cast<uint8_t>(0x4c | (parts.rex & 3)));  // mov target, %r11
  out.Bytes("\x8b");
  out.Value(static_cast<uint8_t>((parts.modrm & 0xc7) | 0x18));
  out.Bytes(parts.address);
  out.PushAddress(call.end());
  EnterWrapper(SectionKind::kUnordered, out);
}

// glibc's lock is free at 1, and a plain store releases it.
void WriteSpinLock(uint64_t entry, Assembler& out) {
  const uint64_t start = out.address();
  out.Bytes("\xb8\x01\x00\x00\x00\x31\xc9"sv);  // mov $1, %eax; xor %ecx, %ecx
  WriteAccess(AccessSite::kUpdate, DecodeInstruction("\xf0\x0f\xb1\x0f", entry),
              out);                 // lock cmpxchg %ecx, (%rdi)
  out.Relative("\x0f\x85", start);  // jne start
  out.Bytes("\x31\xc0\xc3");        // xor %eax, %eax; ret
}

// lea -1(limit), counter
void WriteLastRound(const SyncSite& site, Assembler& out) {
  out.Value(static_cast<uint8_t>(0x48 | site.counter >> 3 << 2 | site.limit >> 3));
  out.Bytes("\x8d");
  out.Value(static_cast<uint8_t>(0x44 | (site.counter & 7) << 3));
  out.Value(static_cast<uint8_t>(0x20 | (site.limit & 7)));
  out.Bytes("\xff");
}

}  // namespace

bool CanOrder(const Instruction& instruction) {
  const Operand* memory = instruction.memory();
  if (memory == nullptr || memory->exotic || instruction.flow != Instruction::kOn ||
      !Split(instruction) || memory->size == 0 || memory->size > 16 ||
      (memory->size & (memory->size - 1)) != 0 || (instruction.writes >> kStackPointer & 1) ||
      instruction.id == X86_INS_DIV || instruction.id == X86_INS_IDIV) {
    return false;
  }
  // It may run more than once, on the agent's stack, and only the general registers are put back.
  return std::ranges::none_of(instruction.operands,
                              [&](const Operand& operand) {
                                return operand.type == Operand::kRegister &&
                                       (operand.base == kStackPointer ||
                                        (operand.base == kNoRegister && !IsMove(instruction)));
                              }) &&
         (Split(instruction).value_or(InstructionParts()).opcode[0] & 0xf8) != 0xd8;
}

void WriteSyncTrampoline(const SyncSite& site, const Instruction& instruction, Assembler& out) {
  switch (site.kind) {
    case SyncSite::kAtomic:
    case SyncSite::kCompanion:
    case SyncSite::kMarked:
      return WriteAccess(KindOf(site, instruction), instruction, out);
    case SyncSite::kBeginStretch:
      return WriteAccess(AccessSite::kBeginStretch, instruction, out);
    case SyncSite::kEndStretch:
      return WriteAccess(AccessSite::kEndStretch, instruction, out);
    case SyncSite::kPause:
      return WriteAccess(AccessSite::kPause, instruction, out);
    case SyncSite::kFunction:
      return WriteFunction(site.section, instruction, out);
    case SyncSite::kSpinLock:
      return WriteSpinLock(instruction.address, out);
    case SyncSite::kCallback:
      return WriteCallback(instruction, out);
    case SyncSite::kBoundedSpin:
      return WriteLastRound(site, out);
  }
}

}  // namespace mvx
