// What an instruction that changes a value in place gives to its access. Freestanding.

#ifndef MVX_SHM_MODIFICATION_H_
#define MVX_SHM_MODIFICATION_H_

#include <cstddef>
#include <cstdint>

#include "proto/access.h"

namespace mvx {

// In the order of their numbers in an instruction.
enum Register : uint8_t { kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi };
inline constexpr size_t kRegisterCount = 16;

inline constexpr uint64_t kCarryFlag = 1;

struct Modification {
  static constexpr uint8_t kImmediate = 0xff;
  // What happens to the source on its way to being the operand, in this order.
  enum Steps : uint8_t {
    kHighByte = 1 << 0,  // As ah.
    kSelectsBit = 1 << 1,
    kAddsCarry = 1 << 2,
    kNegated = 1 << 3,
    kInverted = 1 << 4,
    // The operands of cmpxchg8b and cmpxchg16b are rcx:rbx and rdx:rax instead.
    kPairs = 1 << 5,
  };

  AccessKind kind = AccessKind::kAdd;
  uint8_t source = kImmediate;
  uint8_t steps = 0;
  bool atomic = false;
  int32_t immediate = 0;
};

// The room that GiveOperands needs.
inline constexpr size_t kMaxOperands = 32;

// `registers` are the kRegisterCount general ones.
inline void GiveOperands(const Modification& how, size_t size, const uint64_t* registers,
                         uint64_t flags, uint8_t* given) {
  // Each store covers the excess of the one before.
  if (how.steps & Modification::kPairs) {
    Store(given, registers[kRbx]);
    Store(given + size / 2, registers[kRcx]);
    Store(given + size, registers[kRax]);
    Store(given + size + size / 2, registers[kRdx]);
    return;
  }
  uint64_t operand = how.source == Modification::kImmediate
                         ? static_cast<uint64_t>(int64_t{how.immediate})
                         : registers[how.source % kRegisterCount];
  if (how.steps & Modification::kHighByte) operand >>= 8;
  if (how.steps & Modification::kSelectsBit) operand = uint64_t{1} << (operand & (8 * size - 1));
  if (how.steps & Modification::kAddsCarry) operand += flags & kCarryFlag;
  if (how.steps & Modification::kNegated) operand = -operand;
  if (how.steps & Modification::kInverted) operand = ~operand;
  Store(given, operand);
  Store(given + size, registers[kRax]);
}

}  // namespace mvx

#endif  // MVX_SHM_MODIFICATION_H_
