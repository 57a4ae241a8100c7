// Decodes instructions, in full as Capstone gives them or reduced to what patching needs.

#ifndef MVX_AGENTS_REWRITE_INSTRUCTION_H_
#define MVX_AGENTS_REWRITE_INSTRUCTION_H_

#include <capstone/capstone.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mvx {

inline constexpr size_t kMaxInstructionSize = 15;

// General registers go by their number in the encoding: rax, rcx, rdx, rbx, rsp and so on.
inline constexpr int8_t kNoRegister = -1;
inline constexpr int8_t kStackPointer = 4;
inline constexpr size_t kRegisters = 16;

// The no-op of mvx.h, but for its last letter.
inline constexpr std::string_view kMarkStart = "\x0f\x1f\x80mvx";

struct Operand {
  enum Type : uint8_t { kNone, kRegister, kImmediate, kMemory };

  Type type = kNone;
  uint8_t size = 0;
  // The register itself, or the base of an address. kNoRegister if it is not a general one.
  int8_t base = kNoRegister;
  int8_t index = kNoRegister;
  uint8_t scale = 1;
  // The address is relative to the instruction, and `value` is the whole of it.
  bool relative = false;
  // The address is more than these members say: it has a segment, 32 bits or a vector index.
  bool exotic = false;
  // The immediate, or the displacement.
  int64_t value = 0;
};

struct Instruction {
  enum Flow : uint8_t {
    kOn,
    kBranch,
    kJump,
    kCall,
    kIndirectJump,
    kIndirectCall,
    kReturn,
    // The instruction has to stay where it is, or could not be decoded.
    kFixed,
  };

  uint64_t address = 0;
  std::string bytes;
  x86_insn id = X86_INS_INVALID;
  Flow flow = kFixed;
  bool locked = false;
  // Where `bytes` has the ModRM byte, and a 32-bit distance to the operand; 0 for none.
  uint8_t modrm_offset = 0;
  uint8_t distance_offset = 0;
  // The general registers that the instruction changes, as bits.
  uint16_t writes = 0;
  // The first two operands, destination first.
  std::array<Operand, 2> operands;

  uint64_t end() const { return address + bytes.size(); }
  bool calls() const { return flow == kCall || flow == kIndirectCall; }
  // Where a kBranch, kJump or kCall leads.
  uint64_t target() const { return operands[0].value; }
  // Null if neither operand is in memory.
  const Operand* memory() const;
};

// The instruction at the start of `code`, or null if there is none. All of a monitor's fibers share
// the result, which lasts until the next instruction is decoded.
const cs_insn* Disassemble(std::string_view code, uint64_t address);
bool InGroup(const cs_insn& instruction, unsigned group);

// Registers as bits: the general ones by their numbers, and then these.
using RegisterSet = uint64_t;
inline constexpr int kFlagsBit = 16;
inline constexpr int kFirstVectorBit = 17;
// Any but xmm0 to xmm15, rip and the segments.
inline constexpr int kOtherBit = 33;
RegisterSet SetOf(unsigned name);
// What an instruction reads, and what it writes.
std::pair<RegisterSet, RegisterSet> RegistersOf(const cs_insn& instruction);

// The instruction at the start of `code`, which is not empty. Where there is none, the result is
// one byte with X86_INS_INVALID.
Instruction DecodeInstruction(std::string_view code, uint64_t address);
std::vector<Instruction> DecodeAll(std::string_view code, uint64_t address);

// The offsets in `code` at which instructions are sure to begin, given that one begins at `end`.
//
// Code cannot be decoded backwards. But one of the first 15 bytes begins a real instruction, so
// the real sequence is among those that start there and arrive at `end`. What all of these agree
// on is certain, provided that `code` holds no data.
std::vector<size_t> BoundariesBefore(std::string_view code, size_t end);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_INSTRUCTION_H_
