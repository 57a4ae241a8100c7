// What partial execution needs to know of an executable or library. Addresses are those in the
// file, as nm and objdump show them.

#ifndef MVX_LEADER_PARTIAL_MODULE_H_
#define MVX_LEADER_PARTIAL_MODULE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agents/rewrite/elf_file.h"

namespace mvx {

class Module {
 public:
  using Symbol = ElfFile::Symbol;
  using FrameRule = ElfFile::FrameRule;

  // A mark of mvx.h.
  struct Mark {
    uint64_t address = 0;
    char letter = 0;
  };

  // Null unless `fd` is an ELF file. `path` is where its separate debug file is looked for.
  static std::unique_ptr<Module> Open(int fd, std::string path, std::string_view sha256);

  const std::string& path() const { return path_; }
  std::string name() const { return path_.substr(path_.rfind('/') + 1); }
  // The build id in hexadecimal, or else the file's hash.
  const std::string& id() const { return id_; }
  Range extent() const { return extent_; }
  // The address of the code at a file offset.
  std::optional<uint64_t> CodeAtOffset(uint64_t offset) const;

  // The functions and objects of the file and of its debug file, by rising address.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  // Null if no symbol holds `address`.
  const Symbol* SymbolAt(uint64_t address) const;
  std::vector<Mark> FindMarks() const;

  bool IsCode(uint64_t address) const;
  // Whether a symbol or the unwind table says that a function begins at `address`.
  bool BeginsFunction(uint64_t address) const;
  bool knows_functions() const { return !function_starts_.empty(); }
  // Whether `address` begins a function, or is code whose address other code takes.
  bool IsEntry(uint64_t address) const;
  // The data object that holds `address`. Without a symbol, it ends wherever code names another.
  Range ObjectAt(uint64_t address) const;
  // Whether only the loader writes at `address`.
  bool IsLoaderTable(uint64_t address) const {
    return relro_.Contains(address) || got_.Contains(address);
  }

  std::optional<FrameRule> RuleAt(uint64_t address) const;

 private:
  void ReadLayout();
  void AddSymbols(const ElfFile& file);
  const std::vector<uint64_t>& References() const;

  std::string path_;
  std::string id_;
  ElfFile file_;
  ElfFile debug_file_;

  Range extent_;
  Range relro_;
  Range got_;
  std::vector<Range> code_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> function_starts_;
  std::vector<uint64_t> section_bounds_;

  // Caches, which are filled when first needed.
  mutable std::vector<uint64_t> references_;
  mutable absl::flat_hash_map<uint64_t, std::optional<FrameRule>> rules_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_MODULE_H_
