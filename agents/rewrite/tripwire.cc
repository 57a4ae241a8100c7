#include "agents/rewrite/tripwire.h"

#include <utility>

namespace mvx {

namespace {

constexpr uint64_t kRcx = 1;
constexpr uint64_t kVectorInScratch = 8;

// None of this code changes the flags, or uses the stack.
void LoadIntoEcx(Assembler& code, const TripCondition& condition, uint64_t scratch) {
  const uint64_t half = condition.is_upper ? 4 : 0;
  const auto load = [&](uint64_t address) { code.Relative("\x8b\x0d", address + half); };
  // The prefix and the ModRM byte for a register and an address relative to the instruction.
  const auto rex = [](uint64_t reg, int wide) { return static_cast<char>(wide | (reg >> 3) << 2); };
  const auto modrm = [](uint64_t reg) { return static_cast<char>((reg & 7) << 3 | 5); };
  if (condition.place == TripCondition::kMemory) {
    code.Bytes("\x48\xb9");  // movabs $address, %rcx
    code.Value(condition.word + half);
    code.Bytes("\x8b\x09");  // mov (%rcx), %ecx
  } else if (condition.place == TripCondition::kVector) {
    const uint64_t reg = condition.word / 2;
    const std::string movups = {rex(reg, 0x40), '\x0f', '\x11', modrm(reg)};
    code.Relative(movups, scratch + kVectorInScratch);
    load(scratch + kVectorInScratch + condition.word % 2 * 8);
  } else if (condition.word == kRcx) {
    load(scratch);
  } else {
    const std::string mov = {rex(condition.word, 0x48), '\x89', modrm(condition.word)};
    code.Relative(mov, scratch + kVectorInScratch);
    load(scratch + kVectorInScratch);
  }
}

// Appends the tests, which go to `failure` unless all hold.
void Test(Assembler& code, std::span<const TripCondition> conditions, uint64_t scratch,
          uint64_t failure) {
  code.Relative("\x48\x89\x0d", scratch);  // mov %rcx, scratch
  for (const TripCondition& condition : conditions) {
    LoadIntoEcx(code, condition, scratch);
    code.Bytes("\x8d\x89");  // lea -value(%rcx), %ecx
    code.Value(-condition.value);
    code.Bytes("\xe3\x05");  // jrcxz over the jump
    code.Jump(failure);
  }
}

}  // namespace

bool Repeats(const Instruction& instruction) {
  const cs_insn* decoded = Disassemble(instruction.bytes, instruction.address);
  return decoded != nullptr && instruction.flow == Instruction::kOn &&
         std::string_view(decoded->mnemonic).starts_with("rep");
}

std::vector<Instruction> TripwireWindow(std::string_view code, uint64_t address) {
  std::vector<Instruction> window;
  for (size_t size = 0; size < kDetourSize;) {
    if (size >= code.size()) return {};
    Instruction next = DecodeInstruction(code.substr(size), address + size);
    size += next.bytes.size();
    const bool goes_on = next.flow == Instruction::kOn || next.flow == Instruction::kBranch;
    if (next.flow == Instruction::kFixed || next.calls() || Repeats(next) ||
        (!goes_on && size < kDetourSize)) {
      return {};
    }
    window.push_back(std::move(next));
  }
  return window;
}

TripwireCode WriteTripwire(std::span<const Instruction> window, uint64_t start, uint64_t scratch,
                           std::span<const TripCondition> conditions) {
  Assembler draft(start);
  Test(draft, conditions, scratch, start);
  TripwireCode written;
  written.trap = draft.address();

  Assembler code(start);
  Test(code, conditions, scratch, written.trap + 1);
  code.Bytes("\xcc");
  code.Relative("\x48\x8b\x0d", scratch);  // mov scratch, %rcx
  for (const Instruction& instruction : window) {
    written.places[instruction.address] = code.address();
    code.Move(instruction);
  }
  written.places[window.back().end()] = code.address();
  code.Jump(window.back().end());
  if (code.ok()) written.bytes = code.code();
  return written;
}

}  // namespace mvx
