// The one reader of ELF files, over libelf and libdw. A file may be damaged or hostile, so all that
// is returned lies within it. Addresses are the file's own, as nm and objdump show them.

#ifndef MVX_AGENTS_REWRITE_ELF_FILE_H_
#define MVX_AGENTS_REWRITE_ELF_FILE_H_

#include <elf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel/layout.h"

struct Elf;
struct Dwarf_CFI_s;

namespace mvx {

// Whether a file is a program or library, and if so whether it has a fixed address. This reads only
// the header and maps nothing, so it suits files of any size and files that may shrink.
enum class ElfType : uint8_t { kNone, kFixed, kMovable };
ElfType ElfTypeOf(int fd);

// Copies share one mapping of the file. Views into it stay valid while any copy lives.
class ElfFile {
 public:
  struct Segment {
    uint32_t type = PT_NULL;
    // Where the segment lies in memory, and where in the file.
    uint64_t address = 0;
    uint64_t size = 0;
    uint64_t offset = 0;
    std::string_view bytes;
  };

  struct Section : Elf64_Shdr {
    std::string_view name;
    size_t index = 0;

    Range range() const { return Span(sh_addr, sh_size); }
  };

  struct Symbol {
    // An indirect function chooses the real one at load time. Another file defines an import.
    enum Kind : uint8_t { kFunction, kIndirectFunction, kObject, kImport };

    Range range;
    Kind kind = kFunction;
    // The name, without its version.
    std::string_view name;
    bool exported = false;
    // The value is a constant, which does not move with the file.
    bool absolute = false;
  };

  // How to get from a stack frame to its caller's.
  struct FrameRule {
    // The frame ends `size` bytes above rsp, or above rbp. Its last word is the return address.
    bool from_rbp = false;
    int64_t size = sizeof(uint64_t);
    // Where the caller's rbp is saved, from the frame's end.
    std::optional<int64_t> saved_rbp;
  };

  // `fd` may be closed afterwards. A file that is not valid() has bytes but no parts.
  explicit ElfFile(int fd = -1);

  bool valid() const { return valid_; }
  // Whether all segments and both tables of headers end within the file.
  bool whole() const { return whole_; }
  bool is_x86_64() const {
    return header_.e_machine == EM_X86_64 && header_.e_ident[EI_CLASS] == ELFCLASS64;
  }
  bool is_loadable() const { return header_.e_type == ET_EXEC || header_.e_type == ET_DYN; }
  std::string_view bytes() const { return bytes_; }
  const std::vector<Segment>& segments() const { return segments_; }
  // The segments that are loaded as executable.
  const std::vector<Segment>& code_segments() const { return code_segments_; }
  const std::vector<Section>& sections() const { return sections_; }

  // The functions, objects and imports of all symbol tables.
  std::vector<Symbol> Symbols() const;
  std::vector<Elf64_Rela> Relocations() const;
  // The words of the global offset table that the loader fills with a symbol's address, by name.
  std::vector<std::pair<uint64_t, std::string_view>> ImportSlots() const;
  // The loader's entries that name a file or folder: DT_NEEDED, DT_SONAME, DT_RPATH and DT_RUNPATH.
  // Empty if their string table is damaged.
  using DynamicNames = std::vector<std::pair<int64_t, std::string_view>>;
  std::optional<DynamicNames> ReadDynamicNames() const;

  // In hexadecimal; empty if the file has none.
  std::string BuildId() const;
  // The separate debug file of the file at `path`. The result is not valid() if there is none.
  ElfFile FindDebugFile(const std::string& path) const;

  // The functions that the section .eh_frame describes.
  std::vector<Range> UnwoundFunctions() const;
  // Where functions begin, by the index of .eh_frame. Unlike the above, it needs no sections.
  std::vector<uint64_t> IndexedFunctions() const;
  // Where an instruction at or shortly before `address` begins, if unwind information covers it.
  std::optional<uint64_t> BoundaryBefore(uint64_t address) const;
  // Knows only the rules that compilers make for ordinary functions, and not a signal's frame.
  std::optional<FrameRule> RuleAt(uint64_t address) const;

 private:
  std::shared_ptr<Elf> elf_;
  std::shared_ptr<Dwarf_CFI_s> unwind_;
  std::string_view bytes_;
  Elf64_Ehdr header_ = {};
  bool valid_ = false;
  bool whole_ = false;
  std::vector<Segment> segments_;
  std::vector<Segment> code_segments_;
  std::vector<Section> sections_;
};

// The string at the start of `bytes`, cut off at the greatest length of a path.
std::string_view LeadingString(std::string_view bytes);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ELF_FILE_H_
