#include "monitor/memory/memory_map.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

constexpr int kAccessBits = PROT_READ | PROT_WRITE | PROT_EXEC;
// The kernel rounds a mapping of a file up to its blocks if those are huge pages.
constexpr int64_t kHugePageSize = int64_t{2} << 20;

bool AltersMap(const MemoryCall& call) {
  return call.changes_mappings() && call.use != MemoryUse::kAdvise;
}

}  // namespace

MemoryMap MemoryMap::Fork() const {
  MemoryMap child(*table_, unsteady_);
  child.files_ = files_;
  return child;
}

void MemoryMap::SetFile(Range range, const std::string& sha256) {
  const auto copy = std::ranges::find_if(
      table_->all(), [&](const auto& file) { return file->sealed && file->sha256 == sha256; });
  files_.Set(range, {sha256, copy != table_->all().end() ? *copy : nullptr});
}

void MemoryMap::Learn(pid_t tid, Range range) {
  if (sure_ && unfinished_calls_ == 0 && !range.Overlaps(unsteady_)) return;
  ++kernel_reads_;
  pieces_ = {};
  for (MapsEntry& entry : ParseMaps(ReadFile(ProcPath(tid, "maps")).value_or(""))) {
    const Range whole = entry.range;
    pieces_.Set(whole, std::move(entry));
  }
  // What was read during a call may show its effect or not.
  sure_ = unfinished_calls_ == 0 && !pieces_.empty();
}

Mapping MemoryMap::Describe(const Piece& piece, uint64_t address) const {
  Mapping mapping = {piece.value, nullptr};
  mapping.range = piece.range;
  if (mapping.inode == 0) return mapping;
  mapping.offset += piece.range.start - piece.value.range.start;
  if (const auto* file = files_.Find(address))
    mapping.file = table_->Exactly(file->value.sha256, mapping.inode);
  return mapping;
}

std::vector<Mapping> MemoryMap::Within(pid_t tid, Range range) {
  Learn(tid, range);
  std::vector<Mapping> mappings;
  for (const Piece& piece : pieces_.Within(range))
    mappings.push_back(Describe(piece, piece.range.start));
  return mappings;
}

std::optional<Mapping> MemoryMap::At(pid_t tid, uint64_t address) {
  Learn(tid, Span(address, 1));
  const Piece* piece = pieces_.Find(address);
  return piece != nullptr ? std::optional(Describe(*piece, address)) : std::nullopt;
}

std::optional<uint64_t> MemoryMap::FindRoom(pid_t tid, Range within, uint64_t from, uint64_t size) {
  const std::vector<Mapping> taken = Within(tid, within);
  return FindGap(std::vector<MapsEntry>(taken.begin(), taken.end()), within, from, size);
}

void MemoryMap::BeforeCall(const Call& call) {
  // The order in which the kernel takes two calls at once is not known.
  if (AltersMap(MemoryCall(call)) && unfinished_calls_++ != 0) sure_ = false;
}

void MemoryMap::AfterCall(pid_t tid, const Call& call, int64_t result) {
  const MemoryCall decoded(call);
  if (!AltersMap(decoded)) return;
  --unfinished_calls_;
  if (decoded.use == MemoryUse::kMap && (decoded.flags & MAP_GROWSDOWN)) unsteady_ = kAllMemory;
  // A call that fails may have done a part of its work.
  sure_ = sure_ && !IsError(result) && Apply(tid, decoded, result);
  if (IsError(result)) return;
  if (decoded.use == MemoryUse::kBreak) heap_end_ = PageUp(result);
  MoveFiles(decoded, result);
}

void MemoryMap::MoveFiles(const MemoryCall& call, uint64_t result) {
  const bool remaps = call.use == MemoryUse::kRemap;
  const auto moved = files_.Within(remaps ? Span(call.address, PageUp(call.new_size)) : Range());
  files_.Erase(call.OldPages());
  if (!remaps && call.use != MemoryUse::kMap) return;
  const Range target = call.NewPages(result);
  files_.Erase(target);
  // With a size of 0 the call duplicates the mapping at its address.
  const uint64_t old_end = call.address + std::max(PageUp(call.size), kPageSize);
  const uint64_t shift = result - call.address;
  for (const auto& [range, file] : moved) {
    if (range.start >= old_end) break;
    files_.Set({range.start + shift, range.end >= old_end ? target.end : range.end + shift}, file);
  }
}

bool MemoryMap::Apply(pid_t tid, const MemoryCall& call, uint64_t result) {
  switch (call.use) {
    case MemoryUse::kMap:
      return ApplyMap(tid, call, call.NewPages(result));
    case MemoryUse::kUnmap:
      pieces_.Erase(call.pages());
      return true;
    case MemoryUse::kProtect:
      for (auto [range, entry] : pieces_.Within(call.pages())) {
        // The kernel does not split a mapping that stays as it is.
        if (entry.protection == static_cast<int>(call.protection)) continue;
        entry.protection = static_cast<int>(call.protection);
        pieces_.Set(range, std::move(entry));
      }
      // PROT_GROWSDOWN extends the range.
      return (call.protection & ~uint64_t{kAccessBits}) == 0;
    case MemoryUse::kRemap: {
      const Piece* old = pieces_.Find(call.address);
      if (old == nullptr || old->range.end < call.pages().end) return false;
      // A file may have huge pages, which change the sizes unless all of a mapping just moves.
      const bool just_moves = old->range.start == call.address && old->range.size() == call.size &&
                              call.new_size == call.size;
      if (old->value.inode != 0 && !just_moves) return false;
      MapsEntry entry = Describe(*old, call.address);
      entry.range = call.NewPages(result);
      pieces_.Erase(call.OldPages());
      pieces_.Set(call.NewPages(result), std::move(entry));
      return true;
    }
    case MemoryUse::kBreak:
      return call.address == 0 || ApplyBreak(PageUp(result));
    default:  // The size of a System V segment is not among the arguments.
      return false;
  }
}

bool MemoryMap::ApplyMap(pid_t tid, const MemoryCall& call, Range range) {
  MapsEntry entry;
  entry.range = range;
  entry.protection = static_cast<int>(call.protection) & kAccessBits;
  entry.shared = call.shared();
  if (call.maps_file()) {
    const std::string path = DescriptorPath(tid, call.source);
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_blksize >= kHugePageSize) {
      return false;
    }
    entry.offset = call.offset;
    entry.inode = status.st_ino;
    entry.name = ReadLink(path);
  } else if (call.shared() || (call.flags & MAP_HUGETLB)) {
    return false;  // The kernel makes a file for it.
  }
  pieces_.Set(range, std::move(entry));
  return true;
}

bool MemoryMap::ApplyBreak(uint64_t end) {
  MapsEntry heap;
  heap.protection = PROT_READ | PROT_WRITE;
  heap.name = "[heap]";
  if (heap_end_ == 0) return false;
  if (end > heap_end_) pieces_.Set({heap_end_, end}, std::move(heap));
  if (end < heap_end_) pieces_.Erase({end, heap_end_});
  return true;
}

}  // namespace mvx
