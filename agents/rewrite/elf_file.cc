#include "agents/rewrite/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "absl/strings/escaping.h"
#include "base/unique_fd.h"
#include "proto/record.h"

namespace mvx {

namespace {

std::string_view StringAt(Elf* elf, size_t section, size_t offset) {
  const char* text = elf_strptr(elf, section, offset);
  return text != nullptr ? text : "";
}

// Null if the section is damaged or has no bytes in the file.
Elf_Data* DataOf(Elf* elf, const ElfFile::Section& section) {
  Elf_Data* data = elf_getdata(elf_getscn(elf, section.index), nullptr);
  return data != nullptr && data->d_buf != nullptr ? data : nullptr;
}

// Null if no unwind information covers `address`.
std::unique_ptr<Dwarf_Frame, decltype(&free)> FrameAt(Dwarf_CFI* unwind, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  return {dwarf_cfi_addrframe(unwind, address, &frame) == 0 ? frame : nullptr, free};
}

}  // namespace

ElfType ElfTypeOf(int fd) {
  Elf64_Ehdr header;
  if (pread(fd, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return ElfType::kNone;
  }
  if (header.e_type == ET_DYN) return ElfType::kMovable;
  return header.e_type == ET_EXEC ? ElfType::kFixed : ElfType::kNone;
}

std::string_view LeadingString(std::string_view bytes) {
  bytes = bytes.substr(0, PATH_MAX);
  return bytes.substr(0, bytes.find('\0'));
}

// libelf's functions accept the null of a file that could not be opened.
ElfFile::ElfFile(int fd) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(fd, ELF_C_READ_MMAP, nullptr), elf_end);
  Elf* const elf = elf_.get();
  size_t size = 0;
  if (const char* start = elf_rawfile(elf, &size)) bytes_ = {start, size};
  size_t count = 0;
  valid_ = gelf_getehdr(elf, &header_) != nullptr && elf_getphdrnum(elf, &count) == 0;
  if (!valid_) return;
  unwind_.reset(dwarf_getcfi_elf(elf), dwarf_cfi_end);

  const auto part = [this](uint64_t offset, uint64_t length) {
    const std::string_view found = bytes_.substr(std::min(offset, bytes_.size()), length);
    whole_ &= found.size() == length;
    return found;
  };
  whole_ = true;
  part(header_.e_shoff, uint64_t{header_.e_shnum} * header_.e_shentsize);
  GElf_Phdr found;
  for (int i = 0; gelf_getphdr(elf, i, &found) != nullptr; ++i) {
    segments_.push_back({found.p_type, found.p_vaddr, found.p_memsz, found.p_offset,
                         part(found.p_offset, found.p_filesz)});
    if (found.p_type == PT_LOAD && (found.p_flags & PF_X))
      code_segments_.push_back(segments_.back());
  }
  whole_ &= segments_.size() >= header_.e_phnum;

  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    if (GElf_Shdr header; gelf_getshdr(section, &header) != nullptr)
      sections_.push_back({header, StringAt(elf, names, header.sh_name), elf_ndxscn(section)});
  }
}

std::vector<ElfFile::Symbol> ElfFile::Symbols() const {
  std::vector<Symbol> symbols;
  for (const Section& section : sections_) {
    if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
    Elf_Data* const table = DataOf(elf_.get(), section);
    GElf_Sym entry;
    for (int i = 0; gelf_getsym(table, i, &entry) != nullptr; ++i) {
      const int type = GELF_ST_TYPE(entry.st_info);
      const std::string_view name = StringAt(elf_.get(), section.sh_link, entry.st_name);
      Symbol symbol = {.range = {}, .name = name.substr(0, name.find('@'))};
      if (entry.st_shndx == SHN_UNDEF) {
        symbol.kind = Symbol::kImport;
      } else if (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT) {
        if (type != STT_FUNC)
          symbol.kind = type == STT_OBJECT ? Symbol::kObject : Symbol::kIndirectFunction;
        symbol.range = Span(entry.st_value, entry.st_size);
        symbol.exported = section.sh_type == SHT_DYNSYM;
        symbol.absolute = entry.st_shndx == SHN_ABS;
      } else {
        continue;
      }
      symbols.push_back(symbol);
    }
  }
  return symbols;
}

std::vector<Elf64_Rela> ElfFile::Relocations() const {
  std::vector<Elf64_Rela> relocations;
  for (const Section& section : sections_) {
    Elf_Data* const table = section.sh_type == SHT_RELA ? DataOf(elf_.get(), section) : nullptr;
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(table, i, &entry) != nullptr; ++i) relocations.push_back(entry);
  }
  return relocations;
}

std::vector<std::pair<uint64_t, std::string_view>> ElfFile::ImportSlots() const {
  std::vector<std::pair<uint64_t, std::string_view>> slots;
  const auto symbols = std::ranges::find(sections_, SHT_DYNSYM, &Section::sh_type);
  if (symbols == sections_.end()) return slots;
  Elf_Data* const table = DataOf(elf_.get(), *symbols);
  for (const Elf64_Rela& relocation : Relocations()) {
    const auto type = ELF64_R_TYPE(relocation.r_info);
    GElf_Sym entry;
    if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
        gelf_getsym(table, static_cast<int>(ELF64_R_SYM(relocation.r_info)), &entry) != nullptr) {
      slots.emplace_back(relocation.r_offset,
                         StringAt(elf_.get(), symbols->sh_link, entry.st_name));
    }
  }
  return slots;
}

// Section headers are optional, so this goes by the segments, as the loader does.
std::optional<ElfFile::DynamicNames> ElfFile::ReadDynamicNames() const {
  std::string_view table;
  for (const Segment& segment : segments_) {
    if (segment.type == PT_DYNAMIC && !segment.bytes.empty()) table = segment.bytes;
  }
  std::vector<Elf64_Dyn> entries;
  std::string_view strings;
  for (; table.size() >= sizeof(Elf64_Dyn); table.remove_prefix(sizeof(Elf64_Dyn))) {
    const Elf64_Dyn& entry = entries.emplace_back(Load<Elf64_Dyn>(table.data()));
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag != DT_STRTAB || !strings.empty()) continue;
    for (const Segment& segment : segments_) {
      const uint64_t offset = entry.d_un.d_ptr - segment.address;
      if (segment.type == PT_LOAD && offset < segment.bytes.size())
        strings = bytes_.substr(segment.offset + offset);
    }
    if (strings.empty()) return std::nullopt;
  }
  DynamicNames names;
  for (const auto& [tag, value] : entries) {
    if (tag == DT_NEEDED || tag == DT_SONAME || tag == DT_RPATH || tag == DT_RUNPATH)
      names.emplace_back(tag, LeadingString(strings.substr(std::min(value.d_val, strings.size()))));
  }
  return names;
}

std::string ElfFile::BuildId() const {
  const void* id = nullptr;
  const ssize_t size = valid_ ? dwelf_elf_gnu_build_id(elf_.get(), &id) : 0;
  if (size <= 0) return "";
  return absl::BytesToHexString({static_cast<const char*>(id), static_cast<size_t>(size)});
}

// Looks where gdb looks. libdwfl's only search that follows .gnu_debuglink goes on to ask a
// debuginfod server, and a monitor talks to its peers alone.
ElfFile ElfFile::FindDebugFile(const std::string& path) const {
  const std::string root = "/usr/lib/debug";
  const std::string id = BuildId();
  std::vector<std::string> places;
  if (id.size() > 2)
    places.push_back(root + "/.build-id/" + id.substr(0, 2) + "/" + id.substr(2) + ".debug");
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(elf_.get(), &checksum)) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    places.insert(places.end(), {folder + link, folder + ".debug/" + link, root + folder + link});
  }
  for (const std::string& place : places) {
    ElfFile file(UniqueFd(open(place.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)).get());
    if (place == path || !file.valid()) continue;
    const auto* bytes = reinterpret_cast<const Bytef*>(file.bytes_.data());
    if (id.empty() ? crc32_z(0, bytes, file.bytes_.size()) == checksum : file.BuildId() == id)
      return file;
  }
  return ElfFile();
}

std::vector<Range> ElfFile::UnwoundFunctions() const {
  std::vector<Range> functions;
  for (const Section& section : sections_) {
    Elf_Data* const data = section.name == ".eh_frame" ? DataOf(elf_.get(), section) : nullptr;
    if (data == nullptr) continue;
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next = 0;
         dwarf_next_cfi(header_.e_ident, data, true, at, &next, &entry) == 0 && next > at;
         at = next) {
      if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < 8) continue;
      // Compilers and linkers write a function's start as a 32-bit distance, and then its size.
      const uint8_t* field = entry.fde.start;
      const uint64_t address = section.sh_addr + (field - static_cast<uint8_t*>(data->d_buf));
      functions.push_back(Span(address + Load<int32_t>(field), Load<uint32_t>(field + 4)));
    }
  }
  return functions;
}

std::vector<uint64_t> ElfFile::IndexedFunctions() const {
  std::vector<uint64_t> starts;
  for (const Segment& index : segments_) {
    // The encodings that all linkers use: 12 bytes of header, then pairs of 32-bit distances.
    if (index.type != PT_GNU_EH_FRAME || !index.bytes.starts_with("\x01\x1b\x03\x3b")) continue;
    for (size_t at = 12; at + 8 <= index.bytes.size(); at += 8)
      starts.push_back(index.address + Load<int32_t>(&index.bytes[at]));
  }
  return starts;
}

std::optional<uint64_t> ElfFile::BoundaryBefore(uint64_t address) const {
  const auto frame = FrameAt(unwind_.get(), address);
  if (frame == nullptr) return std::nullopt;
  Dwarf_Addr start = 0;
  dwarf_frame_info(frame.get(), &start, nullptr, nullptr);
  return start;
}

std::optional<ElfFile::FrameRule> ElfFile::RuleAt(uint64_t address) const {
  // DWARF's numbers of registers.
  constexpr int kFramePointer = 6;
  constexpr int kStack = 7;
  constexpr int kReturnAddress = 16;
  const auto frame = FrameAt(unwind_.get(), address);
  if (frame == nullptr) return std::nullopt;
  const auto saved_at = [&](int number) -> std::optional<int64_t> {
    Dwarf_Op room[3];
    Dwarf_Op* steps = nullptr;
    size_t count = 0;
    if (dwarf_frame_register(frame.get(), number, room, &steps, &count) != 0 || count != 2 ||
        steps[0].atom != DW_OP_call_frame_cfa || steps[1].atom != DW_OP_plus_uconst) {
      return std::nullopt;
    }
    return static_cast<int64_t>(steps[1].number);
  };
  Dwarf_Op* end = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame.get(), &end, &count) != 0 || count != 1 || end->atom != DW_OP_bregx ||
      (end->number != kStack && end->number != kFramePointer) || saved_at(kReturnAddress) != -8) {
    return std::nullopt;
  }
  return FrameRule{end->number == kFramePointer, static_cast<int64_t>(end->number2),
                   saved_at(kFramePointer)};
}

}  // namespace mvx
