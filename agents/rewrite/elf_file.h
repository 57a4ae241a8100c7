// Opening a file with libelf. Its functions take the null of a file that could not be opened.

#ifndef MVX_AGENTS_REWRITE_ELF_FILE_H_
#define MVX_AGENTS_REWRITE_ELF_FILE_H_

#include <libelf.h>

#include <memory>
#include <string_view>

namespace mvx {

using ElfHandle = std::unique_ptr<Elf, decltype(&elf_end)>;

inline ElfHandle OpenElf(int fd) {
  elf_version(EV_CURRENT);
  return {elf_begin(fd, ELF_C_READ_MMAP, nullptr), elf_end};
}

// All of the file, for as long as it is open.
inline std::string_view FileBytes(Elf* elf) {
  size_t size = 0;
  const char* start = elf_rawfile(elf, &size);
  return {start, start != nullptr ? size : 0};
}

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ELF_FILE_H_
