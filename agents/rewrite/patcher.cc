#include "agents/rewrite/patcher.h"

#include <utility>
#include <vector>

#include "agents/abi/offsets.h"
#include "agents/rewrite/detour.h"

namespace mvx {

std::optional<SitePatch> PatchSite(std::string_view code, uint64_t site,
                                   uint64_t trampoline_address) {
  constexpr std::string_view kSyscall = "\x0f\x05";
  if (!code.ends_with(kSyscall)) return std::nullopt;
  const size_t offset = code.size() - kSyscall.size();
  const std::vector<Instruction> run = ChooseRunUp(code, site - offset, offset);
  if (run.empty()) return std::nullopt;

  Assembler trampoline(trampoline_address);
  for (const Instruction& instruction : run) trampoline.Move(instruction);
  trampoline.EnterAgent(MVX_SLOT_ENTRY, Assembler::kInRcx, site + kSyscall.size());
  std::string jump = JumpInPlaceOf({run[0].address, run[0].end()}, trampoline_address, '\x90');
  if (!trampoline.ok() || jump.empty()) return std::nullopt;
  return SitePatch{run[0].address, std::move(jump), trampoline.code()};
}

}  // namespace mvx
