#include "agents/rewrite/patcher.h"

#include <vector>

#include "agents/abi/offsets.h"
#include "agents/rewrite/assembler.h"
#include "agents/rewrite/disassembler.h"

namespace mvx {

namespace {

constexpr std::string_view kSyscall = "\x0f\x05";
constexpr size_t kJumpSize = 5;
constexpr size_t kMaxMoved = 10;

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
    const Instruction instruction = DecodeInstruction(code.substr(at), base + at);
    if (instruction.end() != base + first || instruction.flow > Instruction::kBranch)
      return std::nullopt;
    first = at;
    replaced = instruction.bytes.size();
  }

  Assembler trampoline(trampoline_address);
  for (const Instruction& instruction : DecodeAll(code.substr(first, end - first), base + first)) {
    trampoline.Move(instruction);
  }
  trampoline.Relative("\x48\x8d\x0d", site + kSyscall.size());  // lea X(%rip), %rcx
  trampoline.JumpThroughSlot(MVX_SLOT_ENTRY);
  Assembler jump(base + first);
  jump.Jump(trampoline_address);
  jump.Bytes(std::string(replaced - kJumpSize, '\x90'));
  if (!trampoline.ok() || !jump.ok()) return std::nullopt;
  return SitePatch{base + first, jump.code(), trampoline.code()};
}

}  // namespace mvx
