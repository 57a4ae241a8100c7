// What the leader's monitor knows of named shared memory, for the whole run.

#ifndef MVX_LEADER_SEGMENT_BOOK_H_
#define MVX_LEADER_SEGMENT_BOOK_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "leader/run.h"
#include "monitor/address_space.h"
#include "proto/shm.pb.h"
#include "shm/segment_map.h"

namespace mvx {

struct LeaderSource : SegmentSource {
  bool internal = false;
  // Internal: the offsets whose contents followers have, and the turn that its users take.
  std::vector<Range> shipped;
  std::weak_ptr<TurnGroup> group;
};

class SegmentBook {
 public:
  // A file's device and inode, or 0 and the id of a System V segment.
  using Identity = std::pair<dev_t, ino_t>;

  explicit SegmentBook(const RunOptions& options);

  // A segment stays what it was first taken for while anybody has it mapped, under whatever name.
  // `mapping` gets its number, and those of the segments that are no longer mapped.
  std::shared_ptr<LeaderSource> Open(Identity identity, const std::vector<std::string>& names,
                                     wire::ShmMapping& mapping);

  // Where relative names in --shm-internal begin.
  const std::string& folder() const { return folder_; }

 private:
  struct Entry {
    uint64_t id = 0;
    std::weak_ptr<LeaderSource> source;
  };

  const RunOptions& options_;
  const std::string folder_;
  std::map<Identity, Entry> entries_;
  uint64_t last_id_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_SEGMENT_BOOK_H_
