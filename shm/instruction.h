// What an instruction does to memory.
//
// mvx does not emulate instructions. It learns from here where the operand lies and which way its
// bytes flow, and lets the processor run the instruction on a copy. A mistake in here can thus make
// a program fail, but cannot let an access escape its check.

#ifndef MVX_SHM_INSTRUCTION_H_
#define MVX_SHM_INSTRUCTION_H_

#include <capstone/capstone.h>

#include <cstdint>
#include <optional>
#include <string>

#include "shm/encoding.h"
#include "shm/modification.h"

namespace mvx {

struct MemoryInstruction {
  enum Kind : uint8_t {
    kLoad,
    kStore,
    kModify,   // As `modification` says.
    kRewrite,  // A load and then a store, as in a shift.
    kCall,
    kJump,
    // String instructions, with elements of `size` bytes.
    kMoveString,
    kStoreString,
    kScanString,  // lods, scas and cmps.
    // With elements of `size` bytes, each at an address of its own.
    kGather,
    kScatter,
  };
  // What else decides the address.
  enum Addend : uint8_t {
    kNothing,
    kBitOffset,  // The register operand of bt and its kin.
    kAl,
  };

  Kind kind = kLoad;
  Encoding encoding;
  AddressForm address;
  Addend addend = kNothing;
  uint32_t size = 0;
  uint8_t length = 0;
  Modification modification;
  // It has no ModRM byte for its operand, which is at rdi.
  bool through_rdi = false;
  // It may leave parts of its operand alone.
  bool masked = false;
  // Running it twice changes more than the general registers.
  bool x87 = false;
  // An agent can make its access.
  bool suits_agent = false;

  // The operand's address. `registers` are the general ones, and `next` follows the instruction.
  uint64_t AddressIn(const uint64_t* registers, uint64_t next, uint64_t fs_base) const;
  // The instruction on the memory at `offset` from the GS base.
  std::string OnCopy(int32_t offset) const;
};

// Empty if the instruction's access cannot be replicated.
std::optional<MemoryInstruction> DescribeInstruction(const cs_insn& decoded);

}  // namespace mvx

#endif  // MVX_SHM_INSTRUCTION_H_
