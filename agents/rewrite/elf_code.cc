#include "agents/rewrite/elf_code.h"

#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <utility>

#include "agents/rewrite/elf_file.h"
#include "proto/record.h"

namespace mvx {

namespace {

std::string_view StringAt(Elf* elf, size_t section, size_t offset) {
  const char* text = elf_strptr(elf, section, offset);
  return text != nullptr ? text : "";
}

// Compilers and linkers write a frame's start as a 32-bit distance, and then its size.
void ReadFrames(Elf* elf, Elf_Data* data, uint64_t address, std::vector<Range>& frames) {
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(elf, nullptr));
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0 && next > at; at = next) {
    if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < 8) continue;
    const uint64_t field = address + (entry.fde.start - static_cast<const uint8_t*>(data->d_buf));
    frames.push_back(
        Span(field + Load<int32_t>(entry.fde.start), Load<uint32_t>(entry.fde.start + 4)));
  }
}

void ReadSymbols(Elf* elf, Elf_Data* data, const GElf_Shdr& header,
                 std::vector<ElfCode::Symbol>& symbols) {
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    const bool defined = symbol.st_shndx != SHN_UNDEF;
    if (defined && GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const std::string_view name = StringAt(elf, header.sh_link, symbol.st_name);
    symbols.push_back(
        {name.substr(0, name.find('@')),
         defined ? Span(symbol.st_value, std::max<uint64_t>(symbol.st_size, 1)) : Range(),
         defined && header.sh_type == SHT_DYNSYM});
  }
}

}  // namespace

std::optional<ElfCode> ElfCode::Open(int fd) {
  ElfCode code;
  code.elf_ = OpenElf(fd);
  Elf* elf = code.elf_.get();
  size_t count = 0;
  GElf_Ehdr header;
  const std::string_view file = FileBytes(elf);
  if (file.empty() || gelf_getehdr(elf, &header) == nullptr || header.e_machine != EM_X86_64 ||
      gelf_getclass(elf) != ELFCLASS64 || elf_getphdrnum(elf, &count) != 0) {
    return std::nullopt;
  }
  for (size_t i = 0, total = 0; i < count; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf, static_cast<int>(i), &segment) == nullptr || segment.p_type != PT_LOAD ||
        !(segment.p_flags & PF_X) || segment.p_offset > file.size() ||
        segment.p_vaddr > kUserSpaceEnd) {
      continue;
    }
    code.segments_.push_back(
        {segment.p_vaddr, segment.p_offset, file.substr(segment.p_offset, segment.p_filesz)});
    // Segments that repeat the same bytes would multiply the work.
    if ((total += code.segments_.back().bytes.size()) > file.size()) return std::nullopt;
  }
  code.ReadSections();
  return code;
}

void ElfCode::ReadSections() {
  Elf* elf = elf_.get();
  std::vector<Range> known;
  std::vector<Range> code;
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_flags & SHF_EXECINSTR) code.push_back(Span(header.sh_addr, header.sh_size));
    const bool frames = StringAt(elf, names, header.sh_name) == ".eh_frame";
    const bool symbols = header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM;
    if (!frames && !symbols && header.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    if (frames) ReadFrames(elf, data, header.sh_addr, known);
    if (symbols) ReadSymbols(elf, data, header, symbols_);
    GElf_Dyn entry;
    for (int i = 0; header.sh_type == SHT_DYNAMIC && gelf_getdyn(data, i, &entry) != nullptr; ++i) {
      if (entry.d_tag == DT_SONAME) soname_ = StringAt(elf, header.sh_link, entry.d_un.d_val);
    }
  }
  for (const Symbol& symbol : symbols_) {
    if (symbol.range.size() > 1) known.push_back(symbol.range);
  }
  if (code.empty()) {
    for (const Segment& segment : segments_)
      code.push_back(Span(segment.address, segment.bytes.size()));
  }
  CoverCode(std::move(known), std::move(code));
}

void ElfCode::CoverCode(std::vector<Range> known, std::vector<Range> code) {
  std::ranges::stable_sort(known, {}, &Range::start);
  std::ranges::sort(code, {}, &Range::start);
  auto next = known.begin();
  uint64_t at = 0;
  for (const Range section : code) {
    at = std::max(at, section.start);
    const uint64_t end = section.start + Bytes(section).size();
    while (at < end) {
      while (next != known.end() && (next->start < at || next->size() == 0)) ++next;
      const bool guessed = next == known.end() || next->start > at;
      const uint64_t until =
          next == known.end() ? end : std::min(end, guessed ? next->start : next->end);
      functions_.push_back({{std::exchange(at, until), until}, guessed});
    }
  }
}

const ElfCode::Function* ElfCode::FunctionAt(uint64_t address) const {
  const auto found = std::ranges::upper_bound(
      functions_, address, {}, [](const Function& function) { return function.range.end; });
  return found != functions_.end() && found->range.Contains(address) ? &*found : nullptr;
}

std::string_view ElfCode::Bytes(Range range) const {
  for (const Segment& segment : segments_) {
    if (Span(segment.address, segment.bytes.size()).Contains(range.start)) {
      return segment.bytes.substr(range.start - segment.address, range.size());
    }
  }
  return {};
}

}  // namespace mvx
