#include "agents/rewrite/detour.h"

#include <algorithm>
#include <optional>
#include <set>

#include "agents/abi/offsets.h"
#include "proto/record.h"

namespace mvx {

namespace {

constexpr size_t kShortJumpSize = 2;
constexpr size_t kMaxWindow = 8;
constexpr size_t kMaxRunUp = 10;

class WindowChooser {
 public:
  WindowChooser(std::span<const Instruction> function, std::span<const DetourSite> sites,
                const FarTargets& far_targets)
      : function_(function), far_targets_(far_targets) {
    for (const DetourSite& site : sites) {
      sites_.insert(site.index);
      if (site.leads) targets_.insert(function[site.index].address);
    }
    for (const Instruction& instruction : function) {
      // The likes of `loop` and `xbegin` are fixed, and have a target too.
      if (instruction.flow != Instruction::kOn &&
          instruction.operands[0].type == Operand::kImmediate) {
        targets_.insert(instruction.target());
      }
      const bool to_import = instruction.operands[0].relative;
      has_unknown_targets_ |= instruction.id == X86_INS_INVALID ||
                              (instruction.flow == Instruction::kIndirectJump && !to_import);
    }
  }

  // The smallest window around `site` that begins at `earliest` or later.
  std::optional<std::span<const Instruction>> Around(size_t site, size_t earliest) const {
    for (size_t count = 1; count <= kMaxWindow; ++count) {
      for (size_t before = 0; before < count && earliest + before <= site; ++before) {
        if (Works(site - before, count)) return function_.subspan(site - before, count);
      }
    }
    return std::nullopt;
  }

 private:
  bool Works(size_t first, size_t count) const {
    if (first + count > function_.size()) return false;
    const uint64_t start = function_[first].address;
    for (size_t i = first; i < first + count; ++i) {
      const Instruction& instruction = function_[i];
      const bool goes_on =
          instruction.flow == Instruction::kOn || instruction.flow == Instruction::kBranch;
      if (instruction.flow == Instruction::kFixed || (!goes_on && i + 1 < first + count) ||
          (instruction.flow == Instruction::kIndirectCall && !sites_.contains(i))) {
        return false;
      }
      if (i == first) continue;
      // A function's own entry is no case of a switch, and neither is what directly follows it.
      const bool unsure =
          has_unknown_targets_ && first > 0 && instruction.address - start < kDetourSize;
      if (unsure || targets_.contains(instruction.address) ||
          far_targets_.Contains(instruction.address)) {
        return false;
      }
    }
    return function_[first + count - 1].end() - start >= kDetourSize;
  }

  std::span<const Instruction> function_;
  const FarTargets& far_targets_;
  std::set<size_t> sites_;
  std::set<uint64_t> targets_;
  bool has_unknown_targets_ = false;
};

// Where instructions begin from offset `from` of `code` on. Empty unless one begins at `end`.
std::vector<size_t> BoundariesBetween(std::string_view code, size_t from, size_t end) {
  std::vector<size_t> starts;
  while (from < end) {
    const cs_insn* instruction = Disassemble(code.substr(from), 0);
    if (instruction == nullptr) return {};
    starts.push_back(std::exchange(from, from + instruction->size));
  }
  return from == end ? starts : std::vector<size_t>();
}

// Data before a function can pass for code that runs into it. So the function might begin anywhere,
// and have other instructions up to `site` than one at `start`.
bool MayStraddle(std::string_view code, size_t start, size_t site) {
  for (size_t from = start - std::min(start, 2 * kMaxInstructionSize); from < start; ++from) {
    const std::vector<size_t> other = BoundariesBetween(code, from, site);
    if (other.size() < 2 || std::ranges::binary_search(other, start)) continue;
    // After most bytes a mov to eax also reads as an operand at rax, which holds no address here.
    const size_t last = other.back();
    if (code[start] != '\xb8' || last > start ||
        last + DecodeInstruction(code.substr(last), 0).modrm_offset != start) {
      return true;
    }
  }
  return false;
}

// The same for a function that might begin within the instruction from `start` to `end`. Zeros are
// common in constants, and no opcode that real code has.
bool MayBeginWithin(std::string_view code, size_t start, size_t end, size_t site) {
  for (size_t from = start + 1; from < start + kDetourSize; ++from) {
    const std::vector<size_t> other = BoundariesBetween(code, from, site);
    if (other.size() > 1 && other[1] != end &&
        std::ranges::none_of(other, [code](size_t at) { return code[at] == 0; })) {
      return true;
    }
  }
  return false;
}

// Chooses without knowing what jumps into the site's function. Returns the straight run of
// instructions that ends at offset `site` of `code`, from the nearest one that is as long as the
// jump. Only that first one may be replaced. Empty if there is no such run.
std::vector<Instruction> ChooseRunUp(std::string_view code, uint64_t address, size_t site,
                                     bool is_function, size_t jump_size) {
  std::vector<size_t> starts =
      is_function ? BoundariesBetween(code, 0, site) : BoundariesBefore(code, site);
  std::vector<Instruction> run;
  for (size_t end = site; !starts.empty() && run.size() < kMaxRunUp; starts.pop_back()) {
    const size_t at = starts.back();
    const Instruction& first =
        *run.insert(run.begin(), DecodeInstruction(code.substr(at), address + at));
    if (first.end() != address + std::exchange(end, at) || first.flow > Instruction::kBranch) break;
    if (first.bytes.size() < jump_size) continue;
    if (is_function ||
        !(MayStraddle(code, at, site) || MayBeginWithin(code, at, at + first.bytes.size(), site))) {
      return run;
    }
    break;
  }
  return {};
}

// Room for a jump among int3s that no instruction runs into, or 0. `code` begins with an
// instruction.
uint64_t FindPadding(std::string_view code, uint64_t address) {
  for (size_t at = 0; at < code.size();) {
    const Instruction last = DecodeInstruction(code.substr(at), address + at);
    if (last.id == X86_INS_INVALID) break;
    at += last.bytes.size();
    // Go's linker aligns functions so. An int3 that a branch leads to is followed by other code.
    const size_t end = std::min(code.find_first_not_of('\xcc', at), code.size());
    if ((last.flow == Instruction::kReturn || last.flow == Instruction::kJump) &&
        end - at > kDetourSize && (address + end) % 16 == 0) {
      return address + end - kDetourSize;
    }
  }
  return 0;
}

// The bytes that replace `range`: a jump to `target`, then `filler`. Empty if that is out of reach.
std::string JumpInPlaceOf(Range range, uint64_t target, char filler) {
  Assembler jump(range.start);
  jump.Jump(target);
  std::string bytes = jump.code();
  bytes.resize(jump.ok() ? range.size() : 0, filler);
  return bytes;
}

}  // namespace

FarTargets::FarTargets(const ElfCode& code) {
  for (const ElfCode::Segment& segment : code.segments()) {
    const std::string_view bytes = segment.bytes;
    for (size_t at = 1; at + 5 <= bytes.size(); ++at) {
      const auto opcode = static_cast<uint8_t>(bytes[at]);
      if ((opcode & 0xfe) != 0xe8 && ((opcode & 0xf0) != 0x80 || bytes[at - 1] != 0x0f)) continue;
      targets_.push_back(segment.address + at + 5 + Load<int32_t>(&bytes[at + 1]));
    }
  }
  std::ranges::sort(targets_);
}

bool FarTargets::Contains(uint64_t address) const {
  return std::ranges::binary_search(targets_, address);
}

std::vector<Window> ChooseWindows(std::span<const Instruction> function,
                                  std::span<const DetourSite> sites,
                                  const FarTargets& far_targets) {
  const WindowChooser chooser(function, sites, far_targets);
  std::vector<Window> windows;
  size_t covered = 0;
  for (const DetourSite& site : sites) {
    if (site.index < covered) continue;
    const auto found = chooser.Around(site.index, covered);
    const std::span<const Instruction> window = found.value_or(function.subspan(site.index, 1));
    windows.push_back({{window.begin(), window.end()}, !found});
    covered = window.data() - function.data() + window.size();
  }
  return windows;
}

Detour WriteDetour(const Window& window, Assembler& trampolines,
                   const std::function<void(const Instruction&)>& emit) {
  const Range range = {window.instructions.front().address, window.instructions.back().end()};
  Detour detour;
  detour.bytes = window.traps ? std::string(range.size(), kTrapByte)
                              : JumpInPlaceOf(range, trampolines.address(), kTrapByte);
  for (const Instruction& instruction : window.instructions) {
    if (window.traps || instruction.address >= range.start + kDetourSize)
      detour.redirects.emplace_back(instruction.address, trampolines.address());
    emit(instruction);
  }
  trampolines.Jump(range.end);
  return trampolines.ok() && !detour.bytes.empty() ? detour : Detour();
}

std::optional<SitePatch> PatchSite(std::string_view code, uint64_t site,
                                   uint64_t trampoline_address, bool is_function,
                                   std::string_view after) {
  constexpr std::string_view kSyscall = "\x0f\x05";
  if (!code.ends_with(kSyscall)) return std::nullopt;
  const size_t offset = code.size() - kSyscall.size();
  std::vector<Instruction> run = ChooseRunUp(code, site - offset, offset, is_function, kDetourSize);
  const uint64_t padding = run.empty() ? FindPadding(after, site + kSyscall.size()) : 0;
  if (padding != 0) run = ChooseRunUp(code, site - offset, offset, is_function, kShortJumpSize);
  if (run.empty()) return std::nullopt;

  Assembler trampoline(trampoline_address);
  for (const Instruction& instruction : run) trampoline.Move(instruction);
  trampoline.EnterAgent(MVX_SLOT_ENTRY, Assembler::kInRcx, site + kSyscall.size());
  const Range replaced = {run[0].address, run[0].end()};
  std::string jump = JumpInPlaceOf(padding != 0 ? Span(padding, kDetourSize) : replaced,
                                   trampoline_address, '\x90');
  if (!trampoline.ok() || jump.empty()) return std::nullopt;
  if (padding == 0) return SitePatch{replaced.start, std::move(jump), trampoline.code()};

  const uint64_t distance = padding - (replaced.start + kShortJumpSize);
  if (distance > INT8_MAX) return std::nullopt;
  std::string short_jump = {'\xeb', static_cast<char>(distance)};
  short_jump.resize(replaced.size(), '\x90');
  return SitePatch{replaced.start, std::move(short_jump), trampoline.code(), padding,
                   std::move(jump)};
}

}  // namespace mvx
