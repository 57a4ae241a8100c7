// The parts of an x86-64 instruction's bytes, as far as moving its memory operand needs them.

#ifndef MVX_SHM_ENCODING_H_
#define MVX_SHM_ENCODING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mvx {

// Where a memory operand lies: the sum of its parts.
struct AddressForm {
  static constexpr int kNone = -1;

  int base = kNone;
  // The number of a vector register in a gather or scatter.
  int index = kNone;
  int scale = 1;
  int64_t displacement = 0;
  // The displacement counts from the end of the instruction.
  bool relative = false;
};

class Encoding {
 public:
  enum Family : uint8_t { kLegacy, kVex, kEvex };

  // `bytes` are one whole instruction. Empty if they end too soon.
  static std::optional<Encoding> Parse(std::string_view bytes);

  Family family() const { return family_; }
  // 0 for one-byte opcodes, then 1 to 3 for those after 0f, 0f38 and 0f3a.
  int map() const { return map_; }
  uint8_t opcode() const { return Byte(modrm_at_ - 1); }
  bool HasPrefix(uint8_t prefix) const;
  // The W bit.
  bool wide() const { return rex_ & 8; }
  // VEX and EVEX: the size of the vectors, and the number of the second source.
  size_t vector_size() const;
  int second_source() const;
  // EVEX: the mask register, or 0 for none.
  int mask() const { return family_ == kEvex ? Byte(rex_at_ + 3) & 7 : 0; }

  // The rest is for instructions with a ModRM byte.
  bool names_memory() const { return modrm_at_ < bytes_.size() && Byte(modrm_at_) >> 6 != 3; }
  // The register operand.
  int reg() const;
  // It is one of ah, ch, dh and bh, if it has one byte.
  bool reg_is_high_byte() const { return rex_at_ == kAbsent && reg() >= 4; }
  // EVEX counts a displacement of one byte in units of `unit`.
  AddressForm Address(int64_t unit, bool vector_index) const;

  // The same instruction, not locked, on the memory at `offset` from the GS base.
  std::string OnCopy(int32_t offset) const;
  // The same for a mov that has its address in place of a ModRM byte.
  std::string AbsoluteMoveOnCopy(int32_t offset) const;

 private:
  static constexpr size_t kAbsent = SIZE_MAX;

  uint8_t Byte(size_t at) const { return at < bytes_.size() ? bytes_[at] : 0; }
  // The number of bytes from the ModRM byte to the end of the displacement.
  size_t OperandLength() const;
  std::string Rewrite(std::string_view opcode, int reg, int32_t offset) const;

  std::string bytes_;
  Family family_ = kLegacy;
  int map_ = 0;
  // W, R, X and B as a REX prefix has them, wherever they are encoded.
  uint8_t rex_ = 0;
  size_t prefixes_ = 0;
  // Of the REX, VEX or EVEX prefix.
  size_t rex_at_ = kAbsent;
  size_t opcode_at_ = 0;
  size_t modrm_at_ = 0;
};

}  // namespace mvx

#endif  // MVX_SHM_ENCODING_H_
