#include "agents/rewrite/sync/trampolines.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "shm/encoding.h"

namespace mvx {

namespace {

using namespace std::string_view_literals;

// Empty unless the instruction has a ModRM byte and neither a VEX nor an EVEX prefix.
std::optional<Encoding> PlainEncoding(const Instruction& instruction) {
  const size_t modrm = instruction.modrm_offset;
  if (modrm == 0 || modrm >= instruction.bytes.size()) return std::nullopt;
  // Beside `lock`, f2 and f3 ask for lock elision. They must go when the lock does.
  std::string bytes = instruction.bytes;
  for (size_t at = 0; instruction.locked && at < modrm; ++at) {
    if ((bytes[at] & 0xfe) == 0xf2) bytes[at] = '\xf0';
  }
  std::optional<Encoding> encoding = Encoding::Parse(bytes);
  // The opcode must end at the ModRM byte, and no prefix may select FS, GS or 32-bit addresses.
  const bool plain = encoding && encoding->family() == Encoding::kLegacy &&
                     !Encoding::Parse(bytes.substr(0, modrm - 1)) && !encoding->HasPrefix(0x64) &&
                     !encoding->HasPrefix(0x65) && !encoding->HasPrefix(0x67);
  return plain ? encoding : std::nullopt;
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

void WriteAccess(AccessSite::Kind kind, const Instruction& instruction, Assembler& out) {
  constexpr size_t kCheckpointSize = 7;
  const uint64_t start = out.address();
  out.SaveRcx(MVX_SYNC_SPARE);
  const uint64_t here = out.address() + kEnterAgentSize;
  out.EnterAgent(MVX_SYNC_ACCESS, Assembler::kInRcx, here);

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
    on_cell =
        PlainEncoding(instruction).value_or(Encoding()).OnCopy(MVX_SYNC_CELL) + "\xc3";  // ret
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

// Enters the vDSO's wrapper, which expects the function in r11.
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
  // The call becomes `mov target, %r11`. Its REX prefix, if any, precedes its one-byte opcode.
  const std::string& bytes = call.bytes;
  const size_t modrm = call.modrm_offset;
  const bool has_rex = modrm >= 2 && (bytes[modrm - 2] & 0xf0) == 0x40;
  out.Value(static_cast<uint8_t>(0x4c | (has_rex ? bytes[modrm - 2] & 3 : 0)));
  out.Bytes("\x8b");
  out.Value(static_cast<uint8_t>((bytes[modrm] & 0xc7) | 0x18));
  out.Bytes(bytes.substr(modrm + 1));
  out.PushAddress(call.end());
  EnterWrapper(SectionKind::kUnordered, out);
}

// Replaces pthread_spin_lock. glibc's lock is free at 1, and a plain store releases it.
void WriteSpinLock(uint64_t entry, Assembler& out) {
  const uint64_t start = out.address();
  out.Bytes("\xb8\x01\x00\x00\x00\x31\xc9"sv);  // mov $1, %eax; xor %ecx, %ecx
  // lock cmpxchg %ecx, (%rdi)
  WriteAccess(AccessSite::kUpdate, DecodeInstruction("\xf0\x0f\xb1\x0f", entry), out);
  out.Relative("\x0f\x85", start);  // jne start
  out.Bytes("\x31\xc0\xc3");        // xor %eax, %eax; ret
}

// Makes this round of a spin its last: lea -1(limit), counter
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
      memory->size > 16 || !std::has_single_bit(memory->size) ||
      (instruction.writes >> kStackPointer & 1) || instruction.id == X86_INS_DIV ||
      instruction.id == X86_INS_IDIV) {
    return false;
  }
  // The instruction may run more than once, on the agent's stack, and only the general registers
  // are put back. That rules out x87 instructions, whose opcodes are d8 to df.
  const std::optional<Encoding> encoding = PlainEncoding(instruction);
  if (!encoding || (encoding->map() == 0 && (encoding->opcode() & 0xf8) == 0xd8)) return false;
  return std::ranges::none_of(instruction.operands, [&](const Operand& operand) {
    return operand.type == Operand::kRegister &&
           (operand.base == kStackPointer || (operand.base == kNoRegister && !IsMove(instruction)));
  });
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
