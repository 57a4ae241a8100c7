#include "agents/rewrite/sync/cached_clocks.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "agents/rewrite/instruction.h"
#include "proto/record.h"

namespace mvx {

namespace {

using namespace std::string_view_literals;

constexpr std::string_view kClocks[] = {"clock_gettime", "gettimeofday", "time"};
// Enough to test for an error, and to turn a timespec into a number.
constexpr int kMaxInstructions = 20;

// The instructions with `opcode` whose 32-bit distance leads to one of `targets`.
std::vector<Range> FindUses(const ElfCode& code, std::string_view opcode,
                            const std::set<uint64_t>& targets) {
  std::vector<Range> uses;
  const size_t size = opcode.size() + sizeof(int32_t);
  for (const ElfCode::Segment& segment : code.segments()) {
    const std::string_view bytes = segment.bytes;
    for (size_t at = bytes.find(opcode); at != bytes.npos && at + size <= bytes.size();
         at = bytes.find(opcode, at + 1)) {
      const Range use = Span(segment.address + at, size);
      if (targets.contains(use.end + Load<int32_t>(&bytes[at + opcode.size()])))
        uses.push_back(use);
    }
  }
  return uses;
}

std::vector<Range> FindClockCalls(const ElfCode& code) {
  std::set<uint64_t> slots;
  for (const auto& [slot, name] : code.file().ImportSlots()) {
    if (std::ranges::count(kClocks, name) != 0) slots.insert(slot);
  }
  if (slots.empty()) return {};
  // A stub of the procedure linkage table may have a `bnd` prefix, and an `endbr64` before that.
  std::set<uint64_t> stubs;
  for (const std::string_view start : {"\xff\x25"sv, "\xf2\xff\x25"sv, "\xf3\x0f\x1e\xfa\xff\x25"sv,
                                       "\xf3\x0f\x1e\xfa\xf2\xff\x25"sv}) {
    for (const Range stub : FindUses(code, start, slots)) stubs.insert(stub.start);
  }
  std::vector<Range> calls = FindUses(code, "\xe8", stubs);
  std::ranges::copy(FindUses(code, "\xff\x15", slots), std::back_inserter(calls));
  return calls;
}

}  // namespace

std::vector<Range> FindCachedClocks(const ElfCode& code) {
  std::vector<Range> globals;
  for (const Range call : FindClockCalls(code)) {
    uint64_t address = call.end;
    for (int i = 0; i < kMaxInstructions; ++i) {
      const std::string_view bytes = code.Bytes(Span(address, kMaxInstructionSize));
      if (bytes.empty()) break;
      const Instruction next = DecodeInstruction(bytes, address);
      if (next.flow != Instruction::kOn && next.flow != Instruction::kBranch) break;
      const auto& [to, from] = next.operands;
      if (next.id == X86_INS_MOV && to.type == Operand::kMemory && to.relative && to.size >= 4 &&
          from.type == Operand::kRegister) {
        globals.push_back(Span(to.value, to.size));
      }
      address = next.end();
    }
  }
  return globals;
}

}  // namespace mvx
