#include "shm/segment_map.h"

#include <algorithm>
#include <utility>

namespace mvx {

namespace {

bool Continues(const MappedSegment& first, const MappedSegment& second) {
  const uint64_t size = first.range.size();
  return first.range.end == second.range.start && first.source == second.source &&
         first.offset + size == second.offset && first.protection == second.protection &&
         first.may_write == second.may_write && first.attached == second.attached &&
         second.backing == (first.backing == 0 ? 0 : first.backing + size);
}

}  // namespace

MappedSegment MappedSegment::Within(Range part) const {
  MappedSegment piece = *this;
  piece.range = {std::max(range.start, part.start), std::min(range.end, part.end)};
  piece.offset += piece.range.start - range.start;
  if (backing != 0) piece.backing = BackingOf(piece.range.start);
  return piece;
}

std::vector<MappedSegment> SegmentMap::Within(Range range) const {
  std::vector<MappedSegment> parts;
  for (const MappedSegment& segment : segments_) {
    if (range.size() != 0 && segment.range.Overlaps(range)) parts.push_back(segment.Within(range));
  }
  return parts;
}

std::vector<Stretch> SegmentMap::Cut(Range range) const {
  std::vector<Stretch> parts;
  for (uint64_t at = range.start; at < range.end; at = parts.back().range.end) {
    Stretch part = Locate(at);
    if (part.backing != 0) part.backing = part.BackingOf(at);
    part.range = {at, std::min(part.range.end, range.end)};
    parts.push_back(part);
  }
  return parts;
}

std::vector<MappedSegment> SegmentMap::AttachedAt(uint64_t address) const {
  std::vector<MappedSegment> parts;
  for (const MappedSegment& segment : segments_) {
    if (segment.attached && segment.range.start - segment.offset == address &&
        (parts.empty() || parts.front().source == segment.source)) {
      parts.push_back(segment);
    }
  }
  return parts;
}

void SegmentMap::Add(MappedSegment segment) {
  Remove(segment.range);
  const auto next = std::ranges::find_if(segments_, [&](const MappedSegment& other) {
    return other.range.start >= segment.range.end;
  });
  auto added = segments_.insert(next, std::move(segment));
  if (added + 1 != segments_.end() && Continues(added[0], added[1])) {
    added->range.end = added[1].range.end;
    segments_.erase(added + 1);
  }
  if (added != segments_.begin() && Continues(added[-1], added[0])) {
    added[-1].range.end = added->range.end;
    segments_.erase(added);
  }
}

void SegmentMap::Remove(Range range) {
  if (!Touches(range)) return;
  for (const MappedSegment& segment : std::exchange(segments_, {})) {
    for (const Range outside : {Range{0, range.start}, Range{range.end, ~uint64_t{0}}}) {
      if (segment.range.Overlaps(outside)) segments_.push_back(segment.Within(outside));
    }
  }
}

}  // namespace mvx
