#include "ops/scan/findings.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "agents/rewrite/elf_code.h"
#include "agents/rewrite/instruction.h"
#include "agents/rewrite/sync/sites.h"
#include "base/log.h"
#include "ops/scan/source_lines.h"

namespace mvx {

namespace {

constexpr size_t kMaxName = 200;

ScannedSite::Kind KindOf(const SyncSite& site) {
  switch (site.kind) {
    case SyncSite::kAtomic:
      return ScannedSite::kAtomic;
    case SyncSite::kCompanion:
      return ScannedSite::kCompanion;
    case SyncSite::kMarked:
      return ScannedSite::kMarked;
    case SyncSite::kBeginStretch:
    case SyncSite::kEndStretch:
      return ScannedSite::kStretch;
    case SyncSite::kFunction:
    case SyncSite::kSpinLock:
      return ScannedSite::kFunction;
    default:
      return ScannedSite::kRuntime;
  }
}

std::string Readable(std::string_view symbol) {
  std::string name(symbol.substr(0, 2 * kMaxName));
  // A name's length bounds what it can expand to only if it has few references to earlier parts.
  constexpr int kMaxReferences = 24;
  if (name.starts_with("_Z") && std::ranges::count(name, '_') < kMaxReferences) {
    const std::unique_ptr<char, decltype(&free)> plain(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), free);
    if (plain != nullptr) name = plain.get();
  }
  return Escape(name.size() > kMaxName ? name.substr(0, kMaxName) + "..." : name);
}

std::string InstructionAt(const ElfCode& code, uint64_t address, const SyncSite* site) {
  if (site != nullptr && site->kind == SyncSite::kBeginStretch) return "mvx_sync_begin";
  if (site != nullptr && site->kind == SyncSite::kEndStretch) return "mvx_sync_end";
  if (site != nullptr && KindOf(*site) == ScannedSite::kFunction) return "(all of it)";
  const cs_insn* found = Disassemble(code.Bytes(Span(address, kMaxInstructionSize)), address);
  if (found == nullptr) return "(unknown)";
  return std::string(absl::StripAsciiWhitespace(absl::StrCat(found->mnemonic, " ", found->op_str)));
}

class FunctionNames {
 public:
  explicit FunctionNames(const ElfCode& code) {
    for (const ElfCode::Symbol& symbol : code.symbols()) {
      if (symbol.range.size() == 0) continue;
      const ElfCode::Symbol*& known = by_start_[symbol.range.start];
      // Of several names for one function, users know the shortest.
      if (known == nullptr || symbol.name.size() < known->name.size()) known = &symbol;
    }
  }

  std::string At(uint64_t address) const {
    const auto after = by_start_.upper_bound(address);
    if (after == by_start_.begin()) return "";
    const ElfCode::Symbol& symbol = *std::prev(after)->second;
    return symbol.range.Contains(address) ? Readable(symbol.name) : "";
  }

 private:
  std::map<uint64_t, const ElfCode::Symbol*> by_start_;
};

}  // namespace

size_t Findings::Count(ScannedSite::Kind kind) const {
  return std::ranges::count(sites, kind, &ScannedSite::kind);
}

std::optional<Findings> Examine(int fd, bool with_sources) {
  const std::optional<ElfCode> code = ElfCode::Open(fd);
  if (!code) return std::nullopt;
  const SyncSites found = FindSyncSites(*code);
  Findings findings;
  findings.soname = code->soname();
  findings.has_libc = found.has_libc;
  for (const ElfCode::Symbol& symbol : code->symbols()) {
    (symbol.range.size() == 0 ? findings.imports : findings.definitions)
        .emplace(symbol.name.substr(0, kMaxName));
  }

  std::set<uint64_t> addresses = found.unsupported;
  for (const auto& [address, site] : found.sites) addresses.insert(address);
  std::map<uint64_t, std::string> lines;
  if (with_sources) lines = FindSourceLines(fd, addresses);
  const FunctionNames names(*code);
  for (const uint64_t address : addresses) {
    const auto entry = found.sites.find(address);
    const SyncSite* site = entry != found.sites.end() ? &entry->second : nullptr;
    findings.sites.push_back({.kind = site != nullptr ? KindOf(*site) : ScannedSite::kUnsupported,
                              .address = address,
                              .slow = site != nullptr && site->slow,
                              .instruction = InstructionAt(*code, address, site),
                              .function = names.At(address),
                              .source = Escape(lines[address])});
  }
  return findings;
}

}  // namespace mvx
