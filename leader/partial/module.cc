#include "leader/partial/module.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "agents/rewrite/instruction.h"
#include "proto/record.h"

namespace mvx {

namespace {

void SortOnce(std::vector<uint64_t>& addresses) {
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
}

}  // namespace

std::unique_ptr<Module> Module::Open(int fd, std::string path, std::string_view sha256) {
  auto module = std::make_unique<Module>();
  const ElfFile& file = module->file_ = ElfFile(fd);
  if (!file.valid()) return nullptr;
  module->debug_file_ = file.FindDebugFile(path);
  module->path_ = std::move(path);
  module->id_ = file.BuildId();
  if (module->id_.empty()) module->id_ = absl::BytesToHexString({sha256.data(), sha256.size()});
  module->ReadLayout();
  module->function_starts_ = file.IndexedFunctions();
  module->AddSymbols(file);
  module->AddSymbols(module->debug_file_);
  std::ranges::stable_sort(module->symbols_, {},
                           [](const Symbol& symbol) { return symbol.range.start; });
  SortOnce(module->function_starts_);
  return module;
}

void Module::ReadLayout() {
  for (const ElfFile::Segment& segment : file_.segments()) {
    const Range range = Span(segment.address, segment.size);
    if (segment.type == PT_GNU_RELRO) relro_ = range;
    if (segment.type != PT_LOAD) continue;
    // The loader keeps data of its own in the rest of its last page.
    extent_ = {extent_.size() == 0 ? PageDown(range.start) : extent_.start, PageUp(range.end)};
    section_bounds_.insert(section_bounds_.end(), {range.start, range.end});
  }
  for (const ElfFile::Section& section : file_.sections()) {
    if (!(section.sh_flags & SHF_ALLOC)) continue;
    section_bounds_.push_back(section.sh_addr);
    if (section.sh_flags & SHF_EXECINSTR) code_.push_back(section.range());
    if (section.name == ".got.plt") got_ = section.range();
  }
  if (!code_.empty()) return;
  for (const ElfFile::Segment& segment : file_.code_segments())
    code_.push_back(Span(segment.address, segment.size));
}

void Module::AddSymbols(const ElfFile& file) {
  for (const Symbol& symbol : file.Symbols()) {
    if (symbol.kind == Symbol::kImport || symbol.absolute) continue;
    if (symbol.kind != Symbol::kObject) function_starts_.push_back(symbol.range.start);
    if (symbol.kind != Symbol::kObject || symbol.range.size() != 0) symbols_.push_back(symbol);
  }
}

std::optional<uint64_t> Module::CodeAtOffset(uint64_t offset) const {
  for (const ElfFile::Segment& segment : file_.code_segments()) {
    if (PageDown(segment.offset) == offset) return PageDown(segment.address);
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
  for (const auto& [type, start, size, offset, bytes] : file_.code_segments()) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      const void* found =
          memmem(&bytes[at], bytes.size() - at - 1, kMarkStart.data(), kMarkStart.size());
      if (found == nullptr) break;
      at = static_cast<const char*>(found) - bytes.data();
      if (IsCode(start + at)) marks.push_back({start + at, bytes[at + kMarkStart.size()]});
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

// Returns the addresses that `lea X(%rip)` and 64-bit moves name, and all known bounds. A false
// match only splits an object in two, so the code need not be decoded.
const std::vector<uint64_t>& Module::References() const {
  constexpr size_t kSize = 7;
  if (!references_.empty()) return references_;
  references_ = section_bounds_;
  references_.insert(references_.end(), {extent_.start, extent_.end});
  for (const Symbol& symbol : symbols_) {
    if (symbol.kind == Symbol::kObject)
      references_.insert(references_.end(), {symbol.range.start, symbol.range.end});
  }
  for (const auto& [type, start, size, offset, bytes] : file_.code_segments()) {
    for (size_t at = 0; at + kSize <= bytes.size(); ++at) {
      const auto* code = reinterpret_cast<const uint8_t*>(&bytes[at]);
      if ((code[0] & 0xfb) != 0x48 || (code[2] & 0xc7) != 0x05) continue;
      const uint64_t target = start + at + kSize + Load<int32_t>(code + 3);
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
  if (added) entry->second = file_.RuleAt(address);
  return entry->second;
}

}  // namespace mvx
