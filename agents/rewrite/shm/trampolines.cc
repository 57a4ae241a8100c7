#include "agents/rewrite/shm/trampolines.h"

#include <bit>
#include <string>

#include "agents/abi/shm/shared.h"

namespace mvx {

namespace {

// lea ADDRESS, %rcx
void LoadAddress(const AddressForm& form, Assembler& out) {
  const bool has_base = form.base != AddressForm::kNone;
  const int base = has_base ? form.base : kRbp;
  const int index = form.index != AddressForm::kNone ? form.index : kRsp;
  out.Value(static_cast<uint8_t>(0x48 | index >> 3 << 1 | base >> 3));
  out.Bytes(has_base ? "\x8d\x8c" : "\x8d\x0c");
  out.Value(static_cast<uint8_t>(std::countr_zero(static_cast<unsigned>(form.scale)) << 6 |
                                 (index & 7) << 3 | (base & 7)));
  out.Value(static_cast<int32_t>(form.displacement));
}

}  // namespace

std::optional<MemoryInstruction> DescribeForAgent(const Instruction& instruction) {
  const cs_insn* decoded = Disassemble(instruction.bytes, instruction.address);
  std::optional<MemoryInstruction> access =
      decoded != nullptr && instruction.flow == Instruction::kOn ? DescribeInstruction(*decoded)
                                                                 : std::nullopt;
  return access && access->suits_agent ? access : std::nullopt;
}

uint64_t WriteAccessTrampoline(const Instruction& instruction, const MemoryInstruction& access,
                               Assembler& out) {
  // A store gives the agent its bytes beforehand. Other instructions run on what it has taken.
  const bool stores = access.kind == MemoryInstruction::kStore;
  const std::string on_copy = access.OnCopy(MVX_SHM_COPY);
  std::string rest = instruction.bytes;
  if (stores) {
    out.Bytes(on_copy);
  } else {
    rest += {'\xeb', static_cast<char>(on_copy.size())};  // jmp over it
  }
  out.SaveRcx(MVX_SHM_RCX);
  LoadAddress(access.address, out);
  out.SaveRcx(MVX_SHM_ADDRESS);
  const uint64_t site = out.address() + kEnterAgentSize;
  out.EnterAgent(MVX_SHM_ACCESS, Assembler::kInRcx, site);

  const uint64_t original = site + sizeof(SegmentSite);
  const AccessKind kind = access.kind == MemoryInstruction::kModify ? access.modification.kind
                          : stores                                  ? AccessKind::kWrite
                                                                    : AccessKind::kRead;
  out.Value(SegmentSite{.origin = static_cast<int32_t>(instruction.address - original),
                        .done = static_cast<uint8_t>(rest.size()),
                        .kind = kind,
                        .size = static_cast<uint16_t>(access.size),
                        .modification = access.modification});
  out.Bytes(rest);
  if (!stores) out.Bytes(on_copy);
  return original;
}

void WriteBulkTrampoline(AccessOrigin function, const Instruction& first, bool has_result,
                         Assembler& out) {
  if (!has_result) out.Bytes("\x48\x89\xf8");  // mov %rdi, %rax
  const uint64_t site = out.address() + kEnterAgentSize;
  out.EnterAgent(MVX_SHM_BULK, Assembler::kInR11, site);
  out.Value(BulkSite{.origin = static_cast<int32_t>(first.address - site), .function = function});
  // Clear r11: the address in it differs between variants.
  out.Bytes("\x45\x31\xdb");  // xor %r11d, %r11d
}

}  // namespace mvx
