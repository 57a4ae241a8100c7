#include "agents/rewrite/disassembler.h"

#include <algorithm>

namespace mvx {

Disassembler::Disassembler() {
  cs_open(CS_ARCH_X86, CS_MODE_64, &handle_);
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  instruction_ = cs_malloc(handle_);
}

Disassembler::~Disassembler() {
  cs_free(instruction_, 1);
  cs_close(&handle_);
}

const cs_insn* Disassembler::Decode(std::string_view code, uint64_t address) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  size_t size = code.size();
  return cs_disasm_iter(handle_, &bytes, &size, &address, instruction_) ? instruction_ : nullptr;
}

std::vector<size_t> Disassembler::BoundariesBefore(std::string_view code, size_t end) {
  constexpr size_t kUnknown = 0;
  constexpr size_t kInvalid = SIZE_MAX / 2;
  std::vector<size_t> sizes(end, kUnknown);
  std::vector<size_t> votes(end, 0);
  size_t sequences = 0;
  for (size_t start = 0; start < std::min(kMaxInstructionSize, end); ++start) {
    size_t at = start;
    for (; at < end; at += sizes[at]) {
      if (sizes[at] != kUnknown) continue;
      const cs_insn* instruction = Decode(code.substr(at), 0);
      sizes[at] = instruction != nullptr ? instruction->size : kInvalid;
    }
    if (at != end) continue;
    ++sequences;
    for (at = start; at < end; at += sizes[at]) ++votes[at];
  }
  std::vector<size_t> boundaries;
  for (size_t at = 0; at < end && sequences > 0; ++at) {
    if (votes[at] == sequences) boundaries.push_back(at);
  }
  return boundaries;
}

Disassembler& SharedDisassembler() {
  static Disassembler disassembler;
  return disassembler;
}

}  // namespace mvx
