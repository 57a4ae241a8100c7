#ifndef MVX_AGENTS_REWRITE_INSTRUCTION_SIZES_H_
#define MVX_AGENTS_REWRITE_INSTRUCTION_SIZES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace mvx {

// Steps through code far more quickly than decoding it does. An instruction's size follows from its
// bytes before any displacement or immediate, and a file has only a few thousand such beginnings.
// So each is decoded once, and kept in a trie.
class InstructionSizes {
 public:
  // The size of DecodeInstruction's result.
  size_t At(std::string_view code);

 private:
  // For each next byte: 0 if it is unknown, a size up to 15, or 15 more than the next node's index.
  using Node = std::array<uint16_t, 256>;

  void Remember(std::string_view beginning, size_t size);

  std::vector<Node> nodes_ = {Node()};
};

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_INSTRUCTION_SIZES_H_
