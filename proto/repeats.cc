#include "proto/repeats.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "proto/record.h"
#include "proto/ring.h"

namespace mvx {

namespace {

constexpr size_t kShortestPiece = 512;
// A result's value, ticket and first length differ from call to call.
constexpr size_t kResultPrefix = sizeof(RecordHeader) + 16;

// Shows `visit` the stretches of a record that hold the program's data. They only have to lie
// within it, so a forged record does no harm.
template <typename Visit>
void ForEachStretch(std::string_view record, Visit visit) {
  const auto header = Load<RecordHeader>(record.data());
  if (header.flags & RecordHeader::kResult) return visit(record.substr(kResultPrefix));
  if (!(header.flags & RecordHeader::kHeld)) return;
  for (size_t at = sizeof header + 8 * header.arg_count; at + sizeof(BlobHeader) < record.size();) {
    const size_t size = Load<BlobHeader>(&record[at]).stored_size();
    at += sizeof(BlobHeader);
    visit(record.substr(at, size));
    at += size;
  }
}

size_t SampleOf(std::string_view piece) {
  constexpr size_t kSampleSize = 32;
  size_t hash = piece.size();
  for (const size_t at : {size_t{0}, piece.size() / 2, piece.size() - kSampleSize}) {
    hash = hash * 31 + std::hash<std::string_view>()(piece.substr(at, kSampleSize));
  }
  return hash;
}

}  // namespace

bool RepeatRemover::Offer(std::string_view piece, size_t offset, wire::Chunk& chunk) {
  const size_t sample = SampleOf(piece);
  Shelf& shelf = shelves_[sample % kShelfCount];
  const bool seen = std::exchange(shelf.last_seen, sample) == sample;
  const bool known = shelf.bytes == piece;
  // Shelve a piece only when it comes again, so unique data costs no copy and displaces nothing.
  if (!known && !seen) return false;
  wire::Repeat& repeat = *chunk.add_repeats();
  repeat.set_offset(offset);
  repeat.set_shelf(sample % kShelfCount);
  if (!known) {
    repeat.set_keep(piece.size());
    shelf.bytes = piece;
  }
  return known;
}

void RepeatRemover::Shorten(wire::Chunk& chunk) {
  std::string& records = *chunk.mutable_records();
  // The first `kept` bytes stand for all before `read`.
  size_t kept = 0;
  size_t read = 0;
  const auto keep_until = [&](size_t end) {
    if (kept != read) memmove(&records[kept], &records[read], end - read);
    kept += end - read;
  };
  const auto shorten = [&](std::string_view stretch) {
    while (stretch.size() >= kShortestPiece) {
      const std::string_view piece = stretch.substr(0, kShelfSize);
      stretch.remove_prefix(piece.size());
      const size_t start = piece.data() - records.data();
      if (!Offer(piece, kept + start - read, chunk)) continue;
      keep_until(start);
      read = start + piece.size();
    }
  };
  for (size_t at = 0; at < records.size();) {
    const size_t size = Load<RecordHeader>(&records[at]).size;
    if (size > kShortestPiece) ForEachStretch({&records[at], size}, shorten);
    at += size;
  }
  keep_until(records.size());
  records.resize(kept);
}

bool RepeatRestorer::Restore(wire::Chunk& chunk) {
  if (chunk.repeats().empty()) return true;
  const std::string_view sent = chunk.records();
  std::string records;
  size_t expected = sent.size();
  for (const wire::Repeat& repeat : chunk.repeats()) {
    if (repeat.shelf() >= kShelfCount) return false;
    if (repeat.keep() == 0) expected += shelves_[repeat.shelf()].size();
  }
  records.reserve(std::min(expected, Ring::kCapacity));

  size_t read = 0;
  for (const wire::Repeat& repeat : chunk.repeats()) {
    if (repeat.offset() < read || size_t{repeat.offset()} + repeat.keep() > sent.size() ||
        repeat.keep() > kShelfSize || records.size() > Ring::kCapacity) {
      return false;
    }
    records += sent.substr(read, repeat.offset() + repeat.keep() - read);
    read = repeat.offset() + repeat.keep();
    std::string& shelf = shelves_[repeat.shelf()];
    if (repeat.keep() != 0) {
      shelf = sent.substr(repeat.offset(), repeat.keep());
    } else if (shelf.empty()) {
      return false;
    } else {
      records += shelf;
    }
  }
  records += sent.substr(read);
  if (!chunk.has_records() || records.size() > Ring::kCapacity) return false;
  chunk.set_records(std::move(records));
  chunk.mutable_repeats()->DeleteSubrange(0, chunk.repeats_size());
  return true;
}

}  // namespace mvx
