// A monitor's account of the segments that one address space has mapped.

#ifndef MVX_SHM_SEGMENT_MAP_H_
#define MVX_SHM_SEGMENT_MAP_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shm/segment.h"

namespace mvx {

// What all mappings of one file or System V segment have in common. Each side keeps more in there.
struct SegmentSource {
  virtual ~SegmentSource() = default;
  uint64_t id = 0;
};

struct MappedSegment : Segment {
  std::shared_ptr<SegmentSource> source;
  uint64_t offset = 0;
  bool may_write = false;
  // It came from shmat.
  bool attached = false;

  // What it has of `part`, which must overlap it.
  MappedSegment Within(Range part) const;
};

class SegmentMap {
 public:
  bool empty() const { return segments_.empty(); }
  std::span<const MappedSegment> all() const { return segments_; }

  Stretch Locate(uint64_t address) const { return mvx::Locate(all(), address); }
  bool Touches(Range range) const {
    const Stretch first = Locate(range.start);
    return range.size() != 0 && (first.shared || first.range.end < range.end);
  }
  // The parts of segments that lie in `range`.
  std::vector<MappedSegment> Within(Range range) const;
  // All of `range`, cut wherever a segment begins or ends.
  std::vector<Stretch> Cut(Range range) const;
  // What shmdt detaches at `address`.
  std::vector<MappedSegment> AttachedAt(uint64_t address) const;

  // Replaces whatever was there. Neighbours that continue each other become one.
  void Add(MappedSegment segment);
  void Remove(Range range);

 private:
  std::vector<MappedSegment> segments_;
};

}  // namespace mvx

#endif  // MVX_SHM_SEGMENT_MAP_H_
