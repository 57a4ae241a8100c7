// The code of an ELF file, by function. Addresses are the file's own, before it is moved.

#ifndef MVX_AGENTS_REWRITE_ELF_CODE_H_
#define MVX_AGENTS_REWRITE_ELF_CODE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/layout.h"

struct Elf;

namespace mvx {

class ElfCode {
 public:
  struct Segment {
    uint64_t address = 0;
    uint64_t offset = 0;
    std::string_view bytes;
  };
  struct Function {
    Range range;
    // Neither unwind information nor a symbol says that it is code, so it may be a table.
    bool guessed = false;
  };
  struct Symbol {
    std::string_view name;
    // Empty if the file only refers to it.
    Range range;
    bool exported = false;
  };

  // Empty if the file is no x86-64 program or library.
  static std::optional<ElfCode> Open(int fd);

  // The executable ones.
  const std::vector<Segment>& segments() const { return segments_; }
  // By address. They do not overlap, and cover all code.
  const std::vector<Function>& functions() const { return functions_; }
  // Those of functions.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  std::string_view soname() const { return soname_; }

  // Null if there is none.
  const Function* FunctionAt(uint64_t address) const;
  // Less, or nothing, where the range leaves the code.
  std::string_view Bytes(Range range) const;

 private:
  void ReadSections();
  void CoverCode(std::vector<Range> known, std::vector<Range> code);

  std::shared_ptr<Elf> elf_;
  std::vector<Segment> segments_;
  std::vector<Function> functions_;
  std::vector<Symbol> symbols_;
  std::string_view soname_;
};

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ELF_CODE_H_
