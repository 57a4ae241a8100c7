#include "leader/outputs/undo/draft.h"

#include <sys/stat.h>

#include <algorithm>
#include <list>
#include <ranges>

#include "base/files.h"
#include "base/sha256.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/text.h"

namespace mvx {

namespace {

std::vector<Blob> BlobsOf(const FileWrite& write) {
  return ParseEntry(write.entry).value_or(ParsedEntry()).blobs;
}

// How many bytes it has written, or at most if it was under way when the program was killed.
uint64_t SizeOf(const FileWrite& write) {
  uint64_t asked = 0;
  for (const Blob& blob : BlobsOf(write)) asked += blob.header.size;
  return std::min<uint64_t>(write.result.value_or(INT64_MAX), asked);
}

bool Appends(const FileWrite& write) { return write.note.offset == UndoNote::kAtEnd; }

// `bytes` has the blob's whole size.
bool HasDigestOf(const Blob& blob, std::string_view bytes) {
  if (blob.header.encoding == BlobHeader::kWhole) return true;
  if (blob.header.encoding == BlobHeader::kStrongDigest)
    return blob.stored.ends_with(Sha256(bytes));
  std::string digest(BlobHeader::kFastDigestSize, '\0');
  WriteFastDigest(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                  reinterpret_cast<uint8_t*>(digest.data()));
  return blob.stored.ends_with(digest);
}

}  // namespace

std::optional<Draft> Draft::Of(int file, const FileHistory& history) {
  struct stat status = {};
  if (fstat(file, &status) != 0) return std::nullopt;
  Draft draft(file, status.st_size);
  for (const FileWrite* write : history.unverified) {
    if (write->note.old_size > status.st_size) return std::nullopt;
    draft.size_ = std::min<uint64_t>(draft.size_, write->note.old_size);
  }
  if (!draft.UndoOverwrites(history) || !draft.AccountsForGrowth(history)) return std::nullopt;
  return draft;
}

std::string Draft::Read(uint64_t offset, uint64_t size) const {
  std::string bytes = ReadAt(file_, static_cast<off_t>(offset), size).value_or("");
  const uint64_t end = offset + bytes.size();
  for (auto sector = sectors_.lower_bound(offset - offset % kRollbackSector);
       sector != sectors_.end() && sector->first < end; ++sector) {
    const uint64_t from = std::max(sector->first, offset);
    const uint64_t to = std::min(sector->first + sector->second.size(), end);
    if (from < to)
      bytes.replace(from - offset, to - from, sector->second, from - sector->first, to - from);
  }
  return bytes;
}

void Draft::Restore(uint64_t offset, std::string_view bytes) {
  if (!bytes.empty()) restored_.push_back(Span(offset, bytes.size()));
  while (!bytes.empty()) {
    const uint64_t start = offset - offset % kRollbackSector;
    const std::string_view part = bytes.substr(0, start + kRollbackSector - offset);
    std::string sector = Read(start, kRollbackSector);
    sector.resize(kRollbackSector);
    sectors_[start] = std::move(sector.replace(offset - start, part.size(), part));
    offset += part.size();
    bytes.remove_prefix(part.size());
  }
}

// Whether the first `size` bytes of the write are at `offset`. Of a part of a long piece, only the
// beginning can be checked.
bool Draft::Shows(const FileWrite& write, uint64_t offset, uint64_t size) const {
  if (offset > present_size_ || size > present_size_ - offset) return false;
  for (const Blob& blob : BlobsOf(write)) {
    const uint64_t piece = std::min<uint64_t>(blob.header.size, size);
    const std::string_view known = blob.known().substr(0, piece);
    if (Read(offset, known.size()) != known || (piece == blob.header.size && piece > known.size() &&
                                                !HasDigestOf(blob, Read(offset, piece)))) {
      return false;
    }
    offset += piece;
    size -= piece;
  }
  return true;
}

bool Draft::UndoOverwrites(const FileHistory& history) {
  for (const FileWrite* write : std::views::reverse(history.unverified)) {
    if (Appends(*write)) continue;
    const uint64_t size = SizeOf(*write);
    if (write->result && !Shows(*write, write->note.offset, size)) return false;
    Restore(write->note.offset, std::string_view(write->old_bytes).substr(0, size));
  }
  return true;
}

// Whether all that is to be cut off comes from the program's writes, and none of them is missing.
bool Draft::AccountsForGrowth(const FileHistory& history) const {
  std::list<const FileWrite*> appends;
  size_t missing = 0;
  // What writes at an offset have added, with the holes before them.
  std::vector<Range> added;
  for (const auto* writes : {&history.unverified, &history.verified}) {
    for (const FileWrite* write : *writes) {
      const auto old_size = static_cast<uint64_t>(write->note.old_size);
      if (Appends(*write)) {
        appends.push_back(write);
        missing += writes == &history.unverified && write->result ? 1 : 0;
      } else if (const uint64_t end = write->note.offset + SizeOf(*write); end > old_size) {
        added.push_back({old_size, end});
      }
    }
  }
  std::ranges::sort(added, {}, &Range::start);
  const uint64_t first_unverified = history.unverified.front()->note.number;
  auto next_added = added.begin();
  for (uint64_t at = size_; at < present_size_;) {
    if (next_added != added.end() && next_added->start <= at) {
      at = std::max(at, next_added++->end);
      continue;
    }
    const auto size_here = [&](const FileWrite* write) {
      return write->result ? SizeOf(*write) : std::min(SizeOf(*write), present_size_ - at);
    };
    const auto found = std::ranges::find_if(
        appends, [&](const FileWrite* write) { return Shows(*write, at, size_here(write)); });
    if (found == appends.end()) return false;
    at += size_here(*found);
    missing -= (*found)->note.number >= first_unverified && (*found)->result ? 1 : 0;
    appends.erase(found);
  }
  return missing == 0;
}

std::vector<Range> Draft::Removed() const {
  std::vector<Range> ranges = restored_;
  ranges.push_back({size_, present_size_});
  std::ranges::sort(ranges, {}, &Range::start);
  std::vector<Range> merged;
  for (const Range range : ranges) {
    if (!merged.empty() && range.start <= merged.back().end) {
      merged.back().end = std::max(merged.back().end, range.end);
    } else if (range.size() != 0) {
      merged.push_back(range);
    }
  }
  return merged;
}

}  // namespace mvx
