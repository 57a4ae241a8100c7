#include "leader/partial/module.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "agents/rewrite/elf_file.h"
#include "agents/rewrite/instruction.h"
#include "base/unique_fd.h"
#include "proto/record.h"

namespace mvx {

namespace {

constexpr char kDebugFolder[] = "/usr/lib/debug";
constexpr int kDwarfRbp = 6;
constexpr int kDwarfRsp = 7;
constexpr int kDwarfReturnAddress = 16;

std::string BuildId(Elf* elf) {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
  return size > 0
             ? absl::BytesToHexString({static_cast<const char*>(id), static_cast<size_t>(size)})
             : "";
}

// The checksum of .gnu_debuglink.
uint32_t Crc32(std::string_view bytes) {
  uint32_t sum = ~0U;
  for (const char byte : bytes) {
    sum ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1 ? 0xedb8'8320 : 0);
  }
  return ~sum;
}

void SortOnce(std::vector<uint64_t>& addresses) {
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
}

}  // namespace

struct Module::File {
  explicit File(int descriptor) : fd(descriptor), handle(OpenElf(descriptor)) {}

  UniqueFd fd;
  ElfHandle handle;
  Elf* const elf = handle.get();
};

Module::Module() = default;
Module::~Module() { dwarf_cfi_end(unwind_); }

std::unique_ptr<Module> Module::Open(int fd, std::string path, std::string_view sha256) {
  std::unique_ptr<Module> module(new Module);
  module->file_ = std::make_unique<File>(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  Elf* const elf = module->file_->elf;
  if (elf_kind(elf) != ELF_K_ELF) return nullptr;
  module->path_ = std::move(path);
  module->id_ = BuildId(elf);
  module->unwind_ = dwarf_getcfi_elf(elf);
  module->ReadSegments();
  module->ReadSections();
  module->ReadSymbols(elf);
  module->OpenDebugFile();
  if (module->debug_file_ != nullptr) module->ReadSymbols(module->debug_file_->elf);
  if (module->id_.empty()) module->id_ = absl::BytesToHexString({sha256.data(), sha256.size()});
  std::ranges::stable_sort(module->symbols_, {},
                           [](const Symbol& symbol) { return symbol.range.start; });
  SortOnce(module->function_starts_);
  return module;
}

void Module::ReadSegments() {
  const std::string_view file = FileBytes(file_->elf);
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file_->elf, i, &segment) != nullptr; ++i) {
    const Range range = Span(segment.p_vaddr, segment.p_memsz);
    const std::string_view bytes =
        file.substr(std::min(segment.p_offset, file.size()), segment.p_filesz);
    if (segment.p_type == PT_GNU_RELRO) relro_ = range;
    if (segment.p_type == PT_GNU_EH_FRAME) ReadUnwindTable(bytes, range.start);
    if (segment.p_type != PT_LOAD) continue;
    // The loader keeps data of its own in the rest of its last page.
    extent_ = {extent_.size() == 0 ? PageDown(range.start) : extent_.start, PageUp(range.end)};
    section_bounds_.insert(section_bounds_.end(), {range.start, range.end});
    if (segment.p_flags & PF_X) code_segments_.push_back({range, segment.p_offset, bytes});
  }
}

void Module::ReadUnwindTable(std::string_view table, uint64_t address) {
  // The encodings that all linkers use: 12 bytes of header, then pairs of 32-bit distances.
  if (!table.starts_with("\x01\x1b\x03\x3b")) return;
  for (size_t at = 12; at + 8 <= table.size(); at += 8) {
    function_starts_.push_back(address + Load<int32_t>(&table[at]));
  }
}

void Module::ReadSections() {
  size_t names = 0;
  elf_getshdrstrndx(file_->elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file_->elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || !(header.sh_flags & SHF_ALLOC)) continue;
    const Range range = Span(header.sh_addr, header.sh_size);
    section_bounds_.push_back(range.start);
    if (header.sh_flags & SHF_EXECINSTR) code_.push_back(range);
    const char* name = elf_strptr(file_->elf, names, header.sh_name);
    if (name != nullptr && strcmp(name, ".got.plt") == 0) got_ = range;
  }
  if (!code_.empty()) return;
  for (const Segment& segment : code_segments_) code_.push_back(segment.range);
}

void Module::ReadSymbols(Elf* elf) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr ||
        (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
      continue;
    Elf_Data* const table = elf_getdata(section, nullptr);
    GElf_Sym entry;
    for (int i = 0; gelf_getsym(table, i, &entry) != nullptr; ++i) {
      const int type = GELF_ST_TYPE(entry.st_info);
      const char* name = elf_strptr(elf, header.sh_link, entry.st_name);
      if (name == nullptr || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS) continue;
      Symbol symbol = {
          Span(entry.st_value, entry.st_size), Symbol::kObject, {name, strcspn(name, "@")}};
      if (type == STT_FUNC || type == STT_GNU_IFUNC) {
        symbol.kind = type == STT_FUNC ? Symbol::kFunction : Symbol::kIndirectFunction;
        function_starts_.push_back(entry.st_value);
      } else if (type != STT_OBJECT || entry.st_size == 0) {
        continue;
      }
      symbols_.push_back(symbol);
    }
  }
}

// Where gdb looks, short of asking a server.
void Module::OpenDebugFile() {
  std::vector<std::string> paths;
  if (id_.size() > 2)
    paths.push_back(
        absl::StrCat(kDebugFolder, "/.build-id/", id_.substr(0, 2), "/", id_.substr(2), ".debug"));
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(file_->elf, &checksum)) {
    const std::string folder = path_.substr(0, path_.rfind('/') + 1);
    paths.insert(paths.end(),
                 {folder + link, folder + ".debug/" + link, kDebugFolder + folder + link});
  }
  for (const std::string& path : paths) {
    auto file = std::make_unique<File>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (path == path_ || elf_kind(file->elf) != ELF_K_ELF) continue;
    if (id_.empty() ? Crc32(FileBytes(file->elf)) != checksum : BuildId(file->elf) != id_) continue;
    debug_file_ = std::move(file);
    return;
  }
}

std::optional<uint64_t> Module::CodeAtOffset(uint64_t offset) const {
  for (const Segment& segment : code_segments_) {
    if (PageDown(segment.offset) == offset) return PageDown(segment.range.start);
  }
  return std::nullopt;
}

const Module::Symbol* Module::SymbolAt(uint64_t address) const {
  auto after = std::ranges::upper_bound(symbols_, address, {},
                                        [](const Symbol& symbol) { return symbol.range.start; });
  if (after == symbols_.begin()) return nullptr;
  const Symbol& symbol = *--after;
  return symbol.range.Contains(address) || symbol.range.start == address ? &symbol : nullptr;
}

std::vector<Module::Mark> Module::FindMarks() const {
  std::vector<Mark> marks;
  for (const auto& [range, offset, bytes] : code_segments_) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      const void* found =
          memmem(&bytes[at], bytes.size() - at - 1, kMarkStart.data(), kMarkStart.size());
      if (found == nullptr) break;
      at = static_cast<const char*>(found) - bytes.data();
      if (IsCode(range.start + at))
        marks.push_back({range.start + at, bytes[at + kMarkStart.size()]});
    }
  }
  return marks;
}

bool Module::IsCode(uint64_t address) const {
  return std::ranges::any_of(code_, [address](Range range) { return range.Contains(address); });
}

bool Module::BeginsFunction(uint64_t address) const {
  return std::ranges::binary_search(function_starts_, address);
}

bool Module::IsEntry(uint64_t address) const {
  return IsCode(address) &&
         (BeginsFunction(address) || std::ranges::binary_search(References(), address));
}

// What `lea X(%rip)` and 64-bit moves name, and all known bounds. A false match only splits an
// object in two, so the code need not be decoded.
const std::vector<uint64_t>& Module::References() const {
  constexpr size_t kSize = 7;
  if (!references_.empty()) return references_;
  references_ = section_bounds_;
  references_.insert(references_.end(), {extent_.start, extent_.end});
  for (const Symbol& symbol : symbols_) {
    if (symbol.kind == Symbol::kObject)
      references_.insert(references_.end(), {symbol.range.start, symbol.range.end});
  }
  for (const auto& [range, offset, bytes] : code_segments_) {
    for (size_t at = 0; at + kSize <= bytes.size(); ++at) {
      const auto* code = reinterpret_cast<const uint8_t*>(&bytes[at]);
      if ((code[0] & 0xfb) != 0x48 || (code[2] & 0xc7) != 0x05) continue;
      const uint64_t target = range.start + at + kSize + Load<int32_t>(code + 3);
      const bool moves = code[1] == 0x8b || code[1] == 0x89;
      if ((code[1] == 0x8d || moves) && extent_.Contains(target)) references_.push_back(target);
    }
  }
  SortOnce(references_);
  return references_;
}

Range Module::ObjectAt(uint64_t address) const {
  if (const Symbol* symbol = SymbolAt(address);
      symbol != nullptr && symbol->kind == Symbol::kObject)
    return symbol->range;
  const std::vector<uint64_t>& bounds = References();
  const auto after = std::ranges::upper_bound(bounds, address);
  return after == bounds.begin() || after == bounds.end() ? Span(address, 1)
                                                          : Range{after[-1], *after};
}

std::optional<Module::FrameRule> Module::RuleAt(uint64_t address) const {
  const auto [entry, added] = rules_.try_emplace(address);
  if (added) entry->second = FindRule(address);
  return entry->second;
}

// Knows the rules that compilers make for ordinary functions, and so stops at a signal's frame.
std::optional<Module::FrameRule> Module::FindRule(uint64_t address) const {
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(unwind_, address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&free)> frame(found, free);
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
      (end->number != kDwarfRsp && end->number != kDwarfRbp) ||
      saved_at(kDwarfReturnAddress) != -8) {
    return std::nullopt;
  }
  return FrameRule{end->number == kDwarfRbp, static_cast<int64_t>(end->number2),
                   saved_at(kDwarfRbp)};
}

}  // namespace mvx
