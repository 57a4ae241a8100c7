#include "agents/rewrite/elf_code.h"

#include <algorithm>
#include <utility>

namespace mvx {

std::optional<ElfCode> ElfCode::Open(int fd) {
  ElfCode code;
  const ElfFile& file = code.file_ = ElfFile(fd);
  if (!file.valid() || !file.is_x86_64()) return std::nullopt;
  size_t total = 0;
  for (const Segment& segment : file.code_segments()) {
    if (segment.bytes.empty() || segment.address > kUserSpaceEnd) continue;
    code.segments_.push_back(segment);
    // Segments that repeat the same bytes would multiply the work.
    if ((total += segment.bytes.size()) > file.bytes().size()) return std::nullopt;
  }

  std::vector<Range> known = file.UnwoundFunctions();
  for (Symbol symbol : file.Symbols()) {
    if (symbol.kind != Symbol::kFunction && symbol.kind != Symbol::kImport) continue;
    if (symbol.range.size() > 1) known.push_back(symbol.range);
    if (symbol.kind == Symbol::kFunction && symbol.range.size() == 0)
      symbol.range = Span(symbol.range.start, 1);
    code.symbols_.push_back(symbol);
  }
  std::vector<Range> executable;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.sh_flags & SHF_EXECINSTR) executable.push_back(section.range());
  }
  if (executable.empty()) {
    for (const Segment& segment : code.segments_)
      executable.push_back(Span(segment.address, segment.bytes.size()));
  }
  code.CoverCode(std::move(known), std::move(executable));

  // A file without sections has no symbols, so it is not treated as the library that it names.
  if (file.sections().empty()) return code;
  for (const auto& [tag, name] : file.ReadDynamicNames().value_or(ElfFile::DynamicNames())) {
    if (tag == DT_SONAME) code.soname_ = name;
  }
  return code;
}

// Cuts `code` into the `known` functions, and guessed ones for the gaps between them.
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
