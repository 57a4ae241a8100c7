#include "leader/outputs/undo/draft.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <list>
#include <ranges>
#include <utility>

#include "base/files.h"
#include "kernel/marshal/text.h"

namespace mvx {

namespace {

std::vector<Blob> BlobsOf(const FileWrite& write) {
  return ParseEntry(write.entry).value_or(ParsedEntry()).blobs;
}

// How many bytes it has written, or at most if it was under way when the program was killed.
uint64_t SizeOf(const FileWrite& write) {
  uint64_t asked = write.entry.empty() ? INT64_MAX : 0;
  for (const Blob& blob : BlobsOf(write)) asked += blob.header.size;
  return std::min<uint64_t>(write.result.value_or(INT64_MAX), asked);
}

bool Appends(const FileWrite& write) { return write.note.offset == UndoNote::kAtEnd; }

// Whether a write by someone else has come after the program's last. Only a local file system dates
// writes as they are made, and by this host's clock.
bool HasLaterWrite(int file, const struct stat& status, const FileHistory& history) {
  constexpr int64_t kLocal[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  struct statfs system = {};
  if (fstatfs(file, &system) != 0 || std::ranges::count(kLocal, system.f_type) == 0) return false;
  const auto is_earlier = [&](const FileWrite* write) {
    return write->ended_by < absl::TimeFromTimespec(status.st_mtim);
  };
  return std::ranges::all_of(history.unverified, is_earlier) &&
         std::ranges::all_of(history.verified, is_earlier);
}

}  // namespace

std::optional<Draft> Draft::Of(int file, const FileHistory& history) {
  struct stat status = {};
  if (fstat(file, &status) != 0 || HasLaterWrite(file, status, history)) return std::nullopt;
  Draft draft(file, status);
  for (const FileWrite* write : history.unverified) {
    if (write->note.old_size > status.st_size) return std::nullopt;
    draft.size_ = std::min<uint64_t>(draft.size_, write->note.old_size);
  }
  if (!draft.UndoOverwrites(history)) return std::nullopt;
  if (draft.AccountsForGrowth(history)) return draft;
  for (const FileWrite* write : history.verified) {
    if (Appends(*write)) draft.KeepWholeAppend(*write);
  }
  return draft.AccountsForGrowth(history) ? std::optional(std::move(draft)) : std::nullopt;
}

bool Draft::IsCurrent() const {
  struct stat status = {};
  return fstat(file_, &status) == 0 && std::cmp_equal(status.st_size, present_size_) &&
         absl::TimeFromTimespec(status.st_ctim) == changed_;
}

// A file grows page by page, so the size that a write has noted may lie within another's bytes.
void Draft::KeepWholeAppend(const FileWrite& append) {
  const std::vector<Blob> blobs = BlobsOf(append);
  const uint64_t size = SizeOf(append);
  const uint64_t first =
      std::max<uint64_t>(append.note.old_size, size_ - std::min(size_, size - 1));
  if (blobs.empty() || first >= size_) return;
  const std::string_view head = blobs.front().known().substr(0, size);
  const std::string window = Read(first, size_ - first + head.size());
  for (size_t at = window.find(head); at < size_ - first; at = window.find(head, at + 1)) {
    if (!Shows(append, first + at, size)) continue;
    size_ = first + at + size;
    return;
  }
}

std::vector<Range> Draft::DataIn(Range range) const {
  std::vector<Range> parts;
  for (auto at = static_cast<off_t>(range.start);
       (at = lseek(file_, at, SEEK_DATA)) >= 0 && std::cmp_less(at, range.end);) {
    const off_t end = lseek(file_, at, SEEK_HOLE);
    if (end <= at) break;
    parts.push_back(
        {static_cast<uint64_t>(std::exchange(at, end)), std::min<uint64_t>(end, range.end)});
  }
  return parts;
}

bool Draft::IsBlank(Range range) const {
  for (const Range part : DataIn(range)) {
    for (uint64_t at = part.start; at < part.end; at += kPiece) {
      if (Read(at, std::min(kPiece, part.end - at)).find_first_not_of('\0') != std::string::npos)
        return false;
    }
  }
  return true;
}

std::string Draft::Read(uint64_t offset, uint64_t size) const {
  std::string bytes = ReadAt(file_, static_cast<off_t>(offset), size).value_or("");
  const uint64_t end = offset + bytes.size();
  for (auto sector = sectors_.lower_bound(offset - offset % kSector);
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
    const uint64_t start = offset - offset % kSector;
    const std::string_view part = bytes.substr(0, start + kSector - offset);
    std::string sector = Read(start, kSector);
    sector.resize(kSector);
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
                                                !blob.HasDigestOf(Read(offset, piece)))) {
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
  // The appends, each with whether it has to be found, and the writes that have grown the file from
  // an offset.
  std::list<std::pair<const FileWrite*, bool>> appends;
  std::vector<const FileWrite*> placed;
  for (const auto* writes : {&history.unverified, &history.verified}) {
    for (const FileWrite* write : *writes) {
      if (Appends(*write)) {
        appends.emplace_back(write, writes == &history.unverified && write->result);
      } else if (write->note.offset + SizeOf(*write) >
                 static_cast<uint64_t>(write->note.old_size)) {
        placed.push_back(write);
      }
    }
  }
  std::ranges::sort(placed, {}, [](const FileWrite* write) { return write->note.offset; });
  auto next = placed.begin();
  for (uint64_t at = size_; at < present_size_;) {
    const auto size_here = [&](const FileWrite* write) {
      return write->result ? SizeOf(*write) : std::min(SizeOf(*write), present_size_ - at);
    };
    const auto is_here = [&](const auto& append) {
      return std::cmp_less_equal(append.first->note.old_size, at) &&
             Shows(*append.first, at, size_here(append.first));
    };
    if (const auto found = std::ranges::find_if(appends, is_here); found != appends.end()) {
      at += size_here(found->first);
      appends.erase(found);
      continue;
    }
    // A write beyond the end leaves a hole before it.
    if (next == placed.end()) return false;
    const uint64_t offset = (*next)->note.offset;
    if (!IsBlank({at, std::max(at, offset)})) return false;
    at = std::max(at, offset + SizeOf(**next++));
  }
  return std::ranges::none_of(appends, [](const auto& append) { return append.second; });
}

std::vector<Range> Draft::Removed() const {
  std::vector<Range> ranges = restored_;
  std::ranges::copy(DataIn({size_, present_size_}), std::back_inserter(ranges));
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
