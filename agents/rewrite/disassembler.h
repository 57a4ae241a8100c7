#ifndef MVX_AGENTS_REWRITE_DISASSEMBLER_H_
#define MVX_AGENTS_REWRITE_DISASSEMBLER_H_

#include <capstone/capstone.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace mvx {

inline constexpr size_t kMaxInstructionSize = 15;

class Disassembler {
 public:
  Disassembler();
  ~Disassembler();
  Disassembler(const Disassembler&) = delete;
  Disassembler& operator=(const Disassembler&) = delete;

  // The instruction at the start of `code`, valid until the next call; null if there is none.
  const cs_insn* Decode(std::string_view code, uint64_t address);

  // The offsets in `code` at which instructions are sure to begin, given that one begins at `end`.
  //
  // Code cannot be decoded backwards. But one of the first 15 bytes begins a real instruction, so
  // the real sequence is among those that start there and arrive at `end`. What all of these agree
  // on is certain, provided that `code` holds no data.
  std::vector<size_t> BoundariesBefore(std::string_view code, size_t end);

  bool InGroup(const cs_insn& instruction, unsigned group) const {
    return cs_insn_group(handle_, &instruction, group);
  }

 private:
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

// The disassembler that all of a monitor's fibers share.
Disassembler& SharedDisassembler();

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_DISASSEMBLER_H_
