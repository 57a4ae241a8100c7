// A variant's memory as it was during a pause, which can be read while the variant runs on.
//
// Private memory stays in a forked copy of each address space. Shared memory does not, so it is
// copied during the pause. All of this is for one fiber.

#ifndef MVX_FOLLOWER_CLONE_MEMORY_IMAGE_H_
#define MVX_FOLLOWER_CLONE_MEMORY_IMAGE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "follower/clone/parts.h"
#include "follower/clone/piece_writer.h"
#include "kernel/range_map.h"

namespace mvx {

class MemoryImage {
 public:
  // The joiner can get the files with the hashes in `offered` from the leader.
  MemoryImage(Monitor& monitor, LoopRounds& rounds, std::set<std::string> offered,
              snapshot::State& state)
      : monitor_(monitor), rounds_(rounds), offered_(std::move(offered)), state_(state) {}

  // During the pause: first the segments' files, then each address space in the state's order.
  absl::StatusOr<uint32_t> AddSharedFile(int fd);
  absl::Status AddSpace(FollowerTask& thread);

  // Afterwards: completes the state, and then writes the contents.
  absl::Status Describe();
  absl::Status Write(PieceWriter& writer);

  // The fiber waits for ever if a copy is killed.
  bool has_lost_a_copy() const;

 private:
  struct Object {
    uint32_t index = 0;
    // The offsets that have been read.
    RangeMap<bool> covered = {};
  };
  struct Space {
    std::unique_ptr<Monitor::Guest> copy;
    std::vector<Mapping> mappings;
    // Only where they are marked for forks.
    std::vector<SmapsEntry> marks;
    // For each saved mapping: whether some of its pages are not those of a file.
    std::vector<bool> has_own_pages;
  };

  Object& ObjectOf(uint64_t inode, const std::string& name);
  void Cover(Object& object, Range offsets);
  absl::Status CopyShared(FollowerTask& thread, const Mapping& mapping);
  absl::Status Fork(FollowerTask& thread, Space& space);
  absl::Status Describe(Space& space, snapshot::Space& saved);
  absl::Status WriteOwnPages(int index, PieceWriter& writer);
  absl::Status WriteFiles(int index, PieceWriter& writer);

  Monitor& monitor_;
  LoopRounds& rounds_;
  const std::set<std::string> offered_;
  snapshot::State& state_;
  std::vector<Space> spaces_;
  // By inode and, since those of different file systems may be equal, by name.
  std::map<std::pair<uint64_t, std::string>, Object> objects_;
  // What shared memory held, by the index of its object.
  std::deque<std::pair<uint32_t, FileExtent>> shared_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_MEMORY_IMAGE_H_
