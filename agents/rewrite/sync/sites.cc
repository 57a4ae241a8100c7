#include "agents/rewrite/sync/sites.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "agents/rewrite/instruction_sizes.h"
#include "agents/rewrite/sync/cached_clocks.h"
#include "agents/rewrite/sync/companions.h"
#include "agents/rewrite/sync/functions.h"
#include "agents/rewrite/sync/trampolines.h"
#include "proto/record.h"

namespace mvx {

namespace {

char MarkOf(const Instruction& instruction) {
  return instruction.bytes.starts_with(kMarkStart) ? instruction.bytes.back() : '\0';
}

// A quick test of whether an atomic or marked instruction may begin at `start`. It saves decoding,
// which is slow, in the many functions that have none.
bool MayBeSite(std::string_view code, size_t start) {
  const std::string_view bytes = code.substr(start);
  const char before = start > 0 ? code[start - 1] : '\0';
  const auto byte = [&](size_t at) {
    return at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0;
  };
  // Most such bytes are those of a `ja` or `jbe` to somewhere near.
  const bool jumps =
      before == 0x0f && byte(1) < 0x80 && byte(3) == byte(4) && (byte(4) == 0 || byte(4) == 0xff);
  if ((byte(0) & 0xfe) == 0x86) return byte(1) < 0xc0 && !jumps;
  if (byte(0) != 0xf0) return byte(0) == 0x0f && bytes.starts_with(kMarkStart);
  size_t at = 1;
  while (at < 4 && (byte(at) == 0x66 || (byte(at) & 0xf0) == 0x40 || (byte(at) & 0xfe) == 0xf2))
    ++at;
  const uint8_t opcode = byte(at);
  if (opcode == 0x0f) return byte(at + 1) >= 0xab && byte(at + 1) <= 0xc7 && byte(at + 2) < 0xc0;
  return byte(at + 1) < 0xc0 && ((opcode < 0x38 && (opcode & 6) == 0) || (opcode & 0xfc) == 0x80 ||
                                 (opcode & 0xf6) == 0xf6);
}

bool IsPrefix(char byte) {
  return (byte & 0xf0) == 0x40 ||
         std::string_view("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3").find(byte) !=
             std::string_view::npos;
}

bool IsInShortLoop(std::span<const Instruction> function, size_t index) {
  constexpr size_t kMaxRound = 12;
  for (size_t last = index; last < std::min(function.size(), index + kMaxRound); ++last) {
    if (function[last].flow != Instruction::kBranch && function[last].flow != Instruction::kJump)
      continue;
    for (size_t first = last - std::min(last, kMaxRound); first <= index; ++first) {
      if (function[first].address == function[last].target()) {
        return std::ranges::none_of(function.subspan(first, last - first), &Instruction::calls);
      }
    }
  }
  return false;
}

class Search {
 public:
  explicit Search(const ElfCode& code) : code_(code), entries_(FindSyncFunctions(code)) {}

  SyncSites Run() {
    result_.has_libc = HasLibc(code_);
    for (const ElfCode::Segment& segment : code_.segments()) {
      result_.segments.push_back({segment.address, Span(segment.offset, segment.bytes.size())});
    }
    if (IsRuntime(code_)) {
      FindInRuntime();
    } else {
      FindAccesses();
    }
    for (const auto& [address, entry] : entries_) {
      result_.sites[address] = {
          .kind = entry.is_spin_lock ? SyncSite::kSpinLock : SyncSite::kFunction,
          .section = entry.kind,
          .name = std::string(entry.name)};
    }
    if (!result_.sites.empty()) PlanWindows();
    return std::move(result_);
  }

 private:
  // The result lasts until the next call. Functions with sites are needed again, so some are kept.
  const std::vector<Instruction>& Decode(const ElfCode::Function& function) {
    constexpr size_t kMaxKept = 1024;
    if (const auto kept = decoded_.find(&function); kept != decoded_.end()) return kept->second;
    if (latest_ != nullptr && (!HasSites(*latest_) || decoded_.size() > kMaxKept))
      decoded_.erase(latest_);
    std::vector<Instruction>& instructions = decoded_[latest_ = &function];
    instructions = DecodeAll(code_.Bytes(function.range), function.range.start);
    // No table of any size decodes without a flaw. Padding may end in half an instruction.
    const auto flaw = std::ranges::find(instructions, X86_INS_INVALID, &Instruction::id);
    if (function.guessed && flaw != instructions.end() && flaw->end() < function.range.end)
      instructions.clear();
    return instructions;
  }

  bool HasSites(const ElfCode::Function& function) const {
    const auto first = result_.sites.lower_bound(function.range.start);
    return first != result_.sites.end() && first->first < function.range.end;
  }

  // Most bytes that look like the start of a site lie in the middle of another instruction.
  bool MayHaveSite(std::string_view function) {
    size_t start = 0;
    size_t end = 0;
    for (size_t at = 0; at < function.size(); ++at) {
      if (!MayBeSite(function, at)) continue;
      for (; end <= at; end += sizes_.At(function.substr(end))) start = end;
      if (std::ranges::all_of(function.substr(start, at - start), IsPrefix)) return true;
    }
    return false;
  }

  void AddAccess(const Instruction& instruction, SyncSite::Kind kind) {
    if (CanOrder(instruction)) {
      result_.sites[instruction.address] = {kind};
    } else if (kind != SyncSite::kCompanion) {
      result_.unsupported.insert(instruction.address);
    }
  }

  // The functions whose atomic instructions a section covers, and those that they end in.
  std::set<const ElfCode::Function*> FindCovered() {
    std::set<const ElfCode::Function*> covered;
    std::vector<uint64_t> pending;
    for (const auto& [address, entry] : entries_) {
      if (entry.self_contained) pending.push_back(address);
    }
    while (!pending.empty()) {
      const ElfCode::Function* function = code_.FunctionAt(pending.back());
      pending.pop_back();
      if (function == nullptr || function->guessed || !covered.insert(function).second) continue;
      for (const Instruction& instruction : Decode(*function)) {
        if (instruction.flow == Instruction::kJump) pending.push_back(instruction.target());
      }
    }
    return covered;
  }

  template <typename Test>
  void ForFunctionsWith(const Test& test, const std::set<const ElfCode::Function*>& covered) {
    for (const ElfCode::Function& function : code_.functions()) {
      if (!covered.contains(&function) && test(code_.Bytes(function.range), function.range.start))
        FindIn(Decode(function));
    }
  }

  void FindAccesses() {
    const std::set<const ElfCode::Function*> covered = FindCovered();
    clues_.has_futures = std::ranges::any_of(code_.symbols(), [](const ElfCode::Symbol& symbol) {
      return symbol.name.find("_M_futex_wait_until") != std::string_view::npos;
    });
    for (const Range clock : FindCachedClocks(code_)) clues_.globals[clock.start] = clock.end;
    ForFunctionsWith(
        [this](std::string_view bytes, uint64_t /*address*/) { return MayHaveSite(bytes); },
        covered);
    if (clues_.globals.empty() && !clues_.has_futures) return;

    // Other functions may name those globals, by a distance that an immediate may follow, or whole.
    const Range globals = clues_.globals.empty() ? Range()
                                                 : Range{clues_.globals.begin()->first,
                                                         clues_.globals.rbegin()->second};
    const auto is_near = [&](uint64_t address) {
      return (globals.Contains(address) || globals.Contains(address + 4)) &&
             clues_.IsGlobal(address, 5);
    };
    ForFunctionsWith(
        [&](std::string_view bytes, uint64_t address) {
          for (size_t at = 0; at + 4 <= bytes.size(); ++at) {
            const auto word = Load<int32_t>(&bytes[at]);
            if (is_near(address + at + 4 + word) || is_near(word) ||
                (clues_.has_futures && word == kFutureMask)) {
              return true;
            }
          }
          return false;
        },
        covered);
  }

  void FindIn(const std::vector<Instruction>& function) {
    for (const size_t index : FindCompanions(function, clues_))
      AddAccess(function[index], SyncSite::kCompanion);
    char previous = '\0';
    for (const Instruction& instruction : function) {
      const char mark = MarkOf(instruction);
      if (IsAtomic(instruction)) {
        AddAccess(instruction, SyncSite::kAtomic);
      } else if (previous == 'a') {
        AddAccess(instruction, SyncSite::kMarked);
      } else if (mark == 'b' || mark == 'e') {
        result_.sites[instruction.address] = {mark == 'b' ? SyncSite::kBeginStretch
                                                          : SyncSite::kEndStretch};
      }
      previous = mark;
    }
  }

  // Nobody can end a wait while the section lasts, so the spinning before a sleep is cut short.
  static SyncSite DescribePause(std::span<const Instruction> from) {
    if (from.size() < 3 || from[1].id != X86_INS_ADD || from[2].id != X86_INS_CMP)
      return {SyncSite::kPause};
    const auto& [counter, step] = from[1].operands;
    const auto& [compared, limit] = from[2].operands;
    const bool counts = counter.type == Operand::kRegister && counter.size == 8 &&
                        step.type == Operand::kImmediate && step.value == 1 &&
                        compared.type == Operand::kRegister && compared.base == counter.base &&
                        limit.type == Operand::kRegister;
    return counts ? SyncSite{.kind = SyncSite::kBoundedSpin,
                             .counter = counter.base,
                             .limit = limit.base}
                  : SyncSite{SyncSite::kPause};
  }

  void FindInRuntime() {
    for (const ElfCode::Function& function : code_.functions()) {
      const std::vector<Instruction>& instructions = Decode(function);
      for (size_t i = 0; i < instructions.size(); ++i) {
        const Instruction& instruction = instructions[i];
        const Operand& source = instruction.operands[1];
        if (instruction.flow == Instruction::kIndirectCall && !instruction.operands[0].relative) {
          result_.sites[instruction.address] = {SyncSite::kCallback};
        } else if (instruction.id == X86_INS_PAUSE) {
          result_.sites[instruction.address] = DescribePause(std::span(instructions).subspan(i));
        } else if (instruction.id == X86_INS_LEA && source.relative) {
          // A function whose address is taken is an entry too, as that of its threads is.
          const ElfCode::Function* taken = code_.FunctionAt(source.value);
          if (taken != nullptr && !taken->guessed &&
              taken->range.start == static_cast<uint64_t>(source.value)) {
            entries_.try_emplace(source.value,
                                 SyncFunction{.name = "", .kind = SectionKind::kRuntime});
          }
        }
      }
    }
  }

  void PlanWindows() {
    const FarTargets far_targets(code_);
    std::map<uint64_t, SyncSite>& sites = result_.sites;
    for (const ElfCode::Function& function : code_.functions()) {
      if (!HasSites(function)) continue;
      const std::vector<Instruction>& instructions = Decode(function);
      std::vector<DetourSite> places;
      for (size_t i = 0; i < instructions.size(); ++i) {
        const auto site = sites.find(instructions[i].address);
        if (site == sites.end() || instructions[i].flow == Instruction::kFixed) continue;
        const SyncSite::Kind kind = site->second.kind;
        if (instructions[i].flow == Instruction::kIndirectCall && kind != SyncSite::kCallback)
          continue;
        site->second.spins = IsInShortLoop(instructions, i);
        places.push_back({i, kind == SyncSite::kFunction || kind == SyncSite::kSpinLock});
      }
      for (Window& window : ChooseWindows(instructions, places, far_targets)) {
        if (window.traps) sites[window.instructions.front().address].slow = true;
        result_.windows.push_back(std::move(window));
      }
    }
  }

  const ElfCode& code_;
  std::map<uint64_t, SyncFunction> entries_;
  CompanionClues clues_;
  SyncSites result_;
  InstructionSizes sizes_;
  std::map<const ElfCode::Function*, std::vector<Instruction>> decoded_;
  const ElfCode::Function* latest_ = nullptr;
};

}  // namespace

SyncSites FindSyncSites(const ElfCode& code) { return Search(code).Run(); }

}  // namespace mvx
