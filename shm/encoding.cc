#include "shm/encoding.h"

#include "proto/record.h"
#include "shm/modification.h"

namespace mvx {

namespace {

constexpr std::string_view kLegacyPrefixes = "\xf0\xf2\xf3\x2e\x36\x3e\x26\x64\x65\x66\x67";
// Those that choose an operation or its size, and say nothing of the address.
constexpr std::string_view kKeptPrefixes = "\xf2\xf3\x66";
constexpr uint8_t kVex2 = 0xc5;
constexpr uint8_t kVex3 = 0xc4;
constexpr uint8_t kEvexPrefix = 0x62;
constexpr uint8_t kXop = 0x8f;
constexpr int kHasSib = 4;
constexpr int kNoBase = 5;

}  // namespace

std::optional<Encoding> Encoding::Parse(std::string_view bytes) {
  Encoding parsed;
  parsed.bytes_ = bytes;
  size_t at = parsed.prefixes_ = bytes.find_first_not_of(kLegacyPrefixes);
  if (at == std::string_view::npos) return std::nullopt;
  const uint8_t first = parsed.Byte(at);
  const uint8_t second = parsed.Byte(at + 1);
  if (first == kVex2) {
    parsed.family_ = kVex;
    parsed.map_ = 1;
    parsed.rex_ = ~second >> 5 & 4;
    parsed.rex_at_ = at;
    at += 2;
  } else if (first == kVex3 || first == kEvexPrefix || (first == kXop && (second & 0x18) != 0)) {
    parsed.family_ = first == kEvexPrefix ? kEvex : kVex;
    parsed.map_ = second & (first == kEvexPrefix ? 7 : 0x1f);
    parsed.rex_ = (~second >> 5 & 7) | (parsed.Byte(at + 2) >> 4 & 8);
    parsed.rex_at_ = at;
    at += first == kEvexPrefix ? 4 : 3;
  } else if ((first & 0xf0) == 0x40) {
    parsed.rex_ = first & 0xf;
    parsed.rex_at_ = at++;
  }
  parsed.opcode_at_ = at;
  if (parsed.family_ == kLegacy && parsed.Byte(at) == 0x0f) {
    const uint8_t escape = parsed.Byte(++at);
    parsed.map_ = escape == 0x38 ? 2 : escape == 0x3a ? 3 : 1;
    if (parsed.map_ > 1) ++at;
  }
  parsed.modrm_at_ = at + 1;
  if (parsed.modrm_at_ > bytes.size()) return std::nullopt;
  return parsed;
}

bool Encoding::HasPrefix(uint8_t prefix) const {
  return bytes_.find(static_cast<char>(prefix)) < prefixes_;
}

size_t Encoding::vector_size() const {
  if (family_ == kEvex) return size_t{16} << (Byte(rex_at_ + 3) >> 5 & 3);
  return Byte(opcode_at_ - 1) & 4 ? 32 : 16;
}

int Encoding::second_source() const {
  return ~Byte(family_ == kEvex ? rex_at_ + 2 : opcode_at_ - 1) >> 3 & 0xf;
}

int Encoding::reg() const {
  const int upper = family_ == kEvex ? ~Byte(rex_at_ + 1) & 0x10 : 0;
  return (Byte(modrm_at_) >> 3 & 7) | (rex_ & 4) << 1 | upper;
}

size_t Encoding::OperandLength() const {
  const int mode = Byte(modrm_at_) >> 6;
  const bool sib = (Byte(modrm_at_) & 7) == kHasSib;
  const bool no_base = mode == 0 && (Byte(modrm_at_ + (sib ? 1 : 0)) & 7) == kNoBase;
  return (sib ? 2 : 1) + (mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

AddressForm Encoding::Address(int64_t unit, bool vector_index) const {
  AddressForm form;
  const int mode = Byte(modrm_at_) >> 6;
  const bool sib = (Byte(modrm_at_) & 7) == kHasSib;
  const uint8_t last = Byte(modrm_at_ + (sib ? 1 : 0));
  if (mode != 0 || (last & 7) != kNoBase) form.base = (last & 7) | (rex_ & 1) << 3;
  form.relative = form.base == AddressForm::kNone && !sib;
  if (sib) {
    form.scale = 1 << (last >> 6);
    form.index = (last >> 3 & 7) | (rex_ & 2) << 2;
    if (vector_index && family_ == kEvex) form.index |= (~Byte(rex_at_ + 3) & 8) << 1;
    if (!vector_index && form.index == kRsp) form.index = AddressForm::kNone;
  }
  const size_t end = modrm_at_ + OperandLength();
  if (mode == 1) {
    form.displacement = static_cast<int8_t>(Byte(end - 1)) * unit;
  } else if ((mode == 2 || form.base == AddressForm::kNone) && end <= bytes_.size()) {
    form.displacement = Load<int32_t>(&bytes_[end - 4]);
  }
  return form;
}

std::string Encoding::Rewrite(std::string_view opcode, int reg, int32_t offset) const {
  std::string code = "\x65";
  for (const char prefix : bytes_.substr(0, prefixes_)) {
    if (kKeptPrefixes.find(prefix) != std::string_view::npos) code += prefix;
  }
  // The new operand has neither base nor index, so X and B must not extend one.
  std::string extension = bytes_.substr(prefixes_, opcode_at_ - prefixes_);
  if (extension.size() == 1) extension[0] = static_cast<char>(extension[0] & ~3);
  if (extension.size() > 2) extension[1] = static_cast<char>(extension[1] | 0x60);
  code += extension;
  code += opcode;
  code += static_cast<char>((reg & 7) << 3 | kHasSib);
  code += static_cast<char>(kRsp << 3 | kNoBase);
  return code.append(reinterpret_cast<const char*>(&offset), sizeof offset);
}

std::string Encoding::OnCopy(int32_t offset) const {
  const std::string_view bytes = bytes_;
  std::string code = Rewrite(bytes.substr(opcode_at_, modrm_at_ - opcode_at_), reg(), offset);
  if (modrm_at_ + OperandLength() < bytes.size()) code += bytes.substr(modrm_at_ + OperandLength());
  return code;
}

std::string Encoding::AbsoluteMoveOnCopy(int32_t offset) const {
  // a0 to a3 do what 8a, 8b, 88 and 89 do with rax.
  const auto with_modrm = static_cast<char>(0x88 | ((opcode() & 3) ^ 2));
  Encoding plain = *this;
  if (rex_at_ != kAbsent) plain.bytes_[rex_at_] = static_cast<char>(bytes_[rex_at_] & ~4);
  return plain.Rewrite({&with_modrm, 1}, kRax, offset);
}

}  // namespace mvx
