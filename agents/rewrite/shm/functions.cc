#include "agents/rewrite/shm/functions.h"

#include <map>
#include <string_view>

#include "agents/rewrite/elf_file.h"

namespace mvx {

std::vector<BulkFunction> FindBulkFunctions(int fd, bool is_libc) {
  const std::map<std::string_view, AccessOrigin> names = {
      {"memcpy", AccessOrigin::kMemmove}, {"memmove", AccessOrigin::kMemmove},
      {"memset", AccessOrigin::kMemset},  {"memchr", AccessOrigin::kMemchr},
      {"memcmp", AccessOrigin::kMemcmp},  {"strcmp", AccessOrigin::kStrcmp},
      {"strlen", AccessOrigin::kStrlen}};
  const ElfFile file(fd);
  std::vector<BulkFunction> found;
  std::map<uint64_t, AccessOrigin> choosers;
  for (const ElfFile::Symbol& symbol : file.Symbols()) {
    const auto known = names.find(symbol.name);
    if (known == names.end()) continue;
    if (symbol.kind == ElfFile::Symbol::kIndirectFunction)
      choosers[symbol.range.start] = known->second;
    if (symbol.kind == ElfFile::Symbol::kFunction && is_libc)
      found.push_back({known->second, symbol.range.start, false});
  }
  if (choosers.empty()) return found;
  // glibc's plain memcpy is an old version that nothing calls.
  found.clear();
  for (const Elf64_Rela& relocation : file.Relocations()) {
    if (ELF64_R_TYPE(relocation.r_info) != R_X86_64_IRELATIVE) continue;
    if (auto chooser = choosers.extract(relocation.r_addend))
      found.push_back({chooser.mapped(), relocation.r_offset, true});
  }
  return found;
}

}  // namespace mvx
