// What the leader's monitor knows of named shared memory, for the whole run.

#ifndef MVX_LEADER_SHM_REGISTRY_H_
#define MVX_LEADER_SHM_REGISTRY_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "kernel/range_map.h"
#include "leader/shm/shared_memory.h"
#include "monitor/memory/address_space.h"
#include "monitor/memory/file_table.h"
#include "proto/shm.pb.h"
#include "shm/profile.h"
#include "shm/segment_map.h"

namespace mvx {

struct LeaderSource : SegmentSource {
  bool internal = false;
  // Internal: the offsets whose contents followers have, and the turn that its users take.
  RangeMap<bool> shipped;
  std::weak_ptr<TurnGroup> group;
};

class SegmentRegistry {
 public:
  // A file's device and inode, or 0 and the id of a System V segment.
  using Identity = std::pair<dev_t, ino_t>;

  explicit SegmentRegistry(const SegmentSetup& setup);

  const SegmentSetup& setup() const { return setup_; }

  // A segment stays what it was first taken for while anybody has it mapped, under whatever name.
  // `mapping` gets its number, and those of the segments that are no longer mapped.
  std::shared_ptr<LeaderSource> Open(Identity identity, const std::vector<std::string>& names,
                                     wire::ShmMapping& mapping);

  // Where relative names in --shm-internal begin.
  const std::string& folder() const { return folder_; }

  // Reads the file of --shm-profile, if there is one, or creates it.
  absl::Status OpenProfile();
  const ShmProfile& profile() const { return profile_; }
  // Adds a site to that file at once, so that it is kept however the run ends.
  void Remember(const MappedFile& file, uint64_t site);

 private:
  struct Entry {
    uint64_t id = 0;
    std::weak_ptr<LeaderSource> source;
  };

  const SegmentSetup& setup_;
  const std::string folder_;
  std::map<Identity, Entry> entries_;
  uint64_t last_id_ = 0;
  ShmProfile profile_;
  UniqueFd profile_file_;
  // What the file needs before another line.
  std::string profile_lacks_;
};

}  // namespace mvx

#endif  // MVX_LEADER_SHM_REGISTRY_H_
