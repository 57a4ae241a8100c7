// A patch that traps when a thread passes an instruction with given values, and else changes
// nothing. It tests them in the process, since a loop may pass a billion times before that.
//
// It is placed in running code of which nothing is known, so anything may jump into the five bytes
// of its jump. The distance is therefore one whose bytes are all invalid instructions.

#ifndef MVX_AGENTS_REWRITE_TRIPWIRE_H_
#define MVX_AGENTS_REWRITE_TRIPWIRE_H_

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agents/rewrite/assembler.h"
#include "agents/rewrite/instruction.h"

namespace mvx {

// How much code TripwireWindow needs.
inline constexpr size_t kTripwireContext = kDetourSize - 1 + kMaxInstructionSize;
// The instructions that the jump at `address` would displace. Empty if they cannot be moved.
std::vector<Instruction> TripwireWindow(std::string_view code, uint64_t address);

// Whether the instruction has a prefix such as `rep`, so that a thread can stop halfway through it.
bool Repeats(const Instruction& instruction);

// The distances that the jump may have.
inline constexpr std::array<uint32_t, 8> kTripwireDistances = {
    0x0606'0606, 0x0e0e'0e0e, 0x1616'1616, 0x1e1e'1e1e,
    0x2727'2727, 0x2f2f'2f2f, 0x3737'3737, 0x3f3f'3f3f};

// Half of a word of the thread's state has `value`.
struct TripCondition {
  enum Place : uint8_t { kRegister, kVector, kMemory };

  Place place = kMemory;
  // The number of a general register, twice that of an xmm register plus 0 or 1, or an address.
  uint64_t word = 0;
  bool is_upper = false;
  uint32_t value = 0;
};

struct TripwireCode {
  static constexpr size_t kMaxConditions = 32;
  static constexpr size_t kScratchSize = 24;

  std::string bytes;
  // The trap, which is an int3. From the second instruction up to the first displaced one, the
  // program's rcx is in the first word of the scratch.
  uint64_t trap = 0;
  // Where each displaced instruction, and the end of the window, is in `bytes`.
  std::map<uint64_t, uint64_t> places;
};

// The code for `start`, less than a page. It has no bytes if something is out of its reach.
TripwireCode WriteTripwire(std::span<const Instruction> window, uint64_t start, uint64_t scratch,
                           std::span<const TripCondition> conditions);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_TRIPWIRE_H_
