// Writes the code of trampolines.
// Our own, as they need a few fixed encodings and moved instructions, not a general assembler.

#ifndef MVX_AGENTS_REWRITE_ASSEMBLER_H_
#define MVX_AGENTS_REWRITE_ASSEMBLER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "agents/rewrite/instruction.h"

namespace mvx {

// The size of a jump with a 32-bit distance.
inline constexpr size_t kDetourSize = 5;
inline constexpr size_t kEnterAgentSize = 15;

class Assembler {
 public:
  // `address` is where the code will lie, in the same terms as the addresses of instructions.
  explicit Assembler(uint64_t address) : start_(address) {}

  const std::string& code() const { return code_; }
  // Where the next byte goes.
  uint64_t address() const { return start_ + code_.size(); }
  // False once some target has been out of reach.
  bool ok() const { return ok_; }

  void Bytes(std::string_view bytes) { code_ += bytes; }
  template <typename T>
  void Value(const T& value) {
    Bytes({reinterpret_cast<const char*>(&value), sizeof value});
  }
  // Appends an instruction that ends with a 32-bit distance to `target`.
  void Relative(std::string_view opcode, uint64_t target);
  void Jump(uint64_t target) { Relative("\xe9", target); }
  // jmp *%gs:offset, which is how trampolines enter the agent.
  void JumpThroughSlot(uint32_t offset);
  // Enters the agent as above, with `argument` in a register. It takes kEnterAgentSize bytes.
  enum ArgumentRegister : bool { kInRcx, kInR11 };
  void EnterAgent(uint32_t offset, ArgumentRegister where, uint64_t argument);
  // mov %rcx, %gs:offset
  void SaveRcx(uint32_t offset);
  // Pushes `address`, and changes neither other registers nor flags.
  void PushAddress(uint64_t address);
  // Does what `instruction` does in its own place. Its flow is neither kFixed nor kIndirectCall. A
  // call returns to that place, so that unwinders see only the program's own code.
  void Move(const Instruction& instruction);
  // As Move, but pads a short instruction that names memory, so that a later patch can replace it.
  void MoveWithRoom(const Instruction& instruction);

 private:
  void SetDistance(size_t offset, uint64_t target);

  uint64_t start_;
  std::string code_;
  bool ok_ = true;
};

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ASSEMBLER_H_
