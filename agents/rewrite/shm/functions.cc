#include "agents/rewrite/shm/functions.h"

#include <gelf.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "agents/rewrite/elf_file.h"

namespace mvx {

namespace {

constexpr std::pair<std::string_view, AccessOrigin> kBulkFunctionNames[] = {
    {"memcpy", AccessOrigin::kMemmove}, {"memmove", AccessOrigin::kMemmove},
    {"memset", AccessOrigin::kMemset},  {"memchr", AccessOrigin::kMemchr},
    {"memcmp", AccessOrigin::kMemcmp},  {"strcmp", AccessOrigin::kStrcmp},
    {"strlen", AccessOrigin::kStrlen}};

template <typename Visit>
void ForSections(Elf* elf, uint32_t type, Visit visit) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
    if (Elf_Data* data = elf_getdata(section, nullptr)) visit(header, data);
  }
}

}  // namespace

std::vector<BulkFunction> FindBulkFunctions(int fd, bool is_libc) {
  const ElfHandle elf = OpenElf(fd);
  std::vector<BulkFunction> found;
  std::map<uint64_t, AccessOrigin> choosers;
  const auto read_symbols = [&](const GElf_Shdr& header, Elf_Data* data) {
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
      if (name == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
      const auto* known = std::ranges::find(kBulkFunctionNames, name,
                                            &std::pair<std::string_view, AccessOrigin>::first);
      if (known == std::end(kBulkFunctionNames)) continue;
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (type == STT_GNU_IFUNC) choosers[symbol.st_value] = known->second;
      if (type == STT_FUNC && is_libc) found.push_back({known->second, symbol.st_value, false});
    }
  };
  ForSections(elf.get(), SHT_DYNSYM, read_symbols);
  ForSections(elf.get(), SHT_SYMTAB, read_symbols);
  // glibc's plain memcpy is an old version that nothing calls.
  if (!choosers.empty()) found.clear();
  ForSections(elf.get(), SHT_RELA, [&](const GElf_Shdr& /*header*/, Elf_Data* data) {
    GElf_Rela relocation;
    for (int i = 0; !choosers.empty() && gelf_getrela(data, i, &relocation) != nullptr; ++i) {
      if (GELF_R_TYPE(relocation.r_info) != R_X86_64_IRELATIVE) continue;
      if (auto chooser = choosers.extract(relocation.r_addend)) {
        found.push_back({chooser.mapped(), relocation.r_offset, true});
      }
    }
  });
  return found;
}

}  // namespace mvx
