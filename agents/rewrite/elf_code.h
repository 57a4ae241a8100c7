// Divides the code of an ELF file into functions. Addresses are the file's own.

#ifndef MVX_AGENTS_REWRITE_ELF_CODE_H_
#define MVX_AGENTS_REWRITE_ELF_CODE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agents/rewrite/elf_file.h"

namespace mvx {

class ElfCode {
 public:
  using Segment = ElfFile::Segment;
  using Symbol = ElfFile::Symbol;
  struct Function {
    Range range;
    // Neither unwind information nor a symbol says that the range is code, so it may be a table.
    bool guessed = false;
  };

  // Empty if the file is no x86-64 program or library.
  static std::optional<ElfCode> Open(int fd);

  const ElfFile& file() const { return file_; }
  // The executable segments.
  const std::vector<Segment>& segments() const { return segments_; }
  // The functions are sorted by address, do not overlap, and cover all code.
  const std::vector<Function>& functions() const { return functions_; }
  // The symbols of functions, each at least one byte long, and imports, whose ranges are empty.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  std::string_view soname() const { return soname_; }

  // Null if `address` lies outside the code.
  const Function* FunctionAt(uint64_t address) const;
  // Returns fewer bytes, or none, where the range leaves the code.
  std::string_view Bytes(Range range) const;

 private:
  void CoverCode(std::vector<Range> known, std::vector<Range> code);

  ElfFile file_;
  std::vector<Segment> segments_;
  std::vector<Function> functions_;
  std::vector<Symbol> symbols_;
  std::string_view soname_;
};

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ELF_CODE_H_
