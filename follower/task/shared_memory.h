// All that a follower's core knows of named shared memory. follower/shm implements it, and
// leader/task/shared_memory.h says what a segment is.

#ifndef MVX_FOLLOWER_TASK_SHARED_MEMORY_H_
#define MVX_FOLLOWER_TASK_SHARED_MEMORY_H_

#include <csignal>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "kernel/marshal/remote.h"
#include "monitor/task/shared_memory.h"
#include "proto/snapshot.pb.h"
#include "proto/wire.pb.h"

namespace mvx {

class FollowerTask;
struct TurnGroup;

// How a snapshot names what several of its parts refer to.
struct SnapshotNames {
  // The index of the object with the contents of a shared file, and that of a turn group.
  std::function<absl::StatusOr<uint32_t>(int fd)> object;
  std::function<uint32_t(const std::shared_ptr<TurnGroup>&)> turn_group;
};
// What those indices stand for in the follower that joins.
struct SnapshotThings {
  std::span<const UniqueFd> objects;
  std::span<const std::shared_ptr<TurnGroup>> turn_groups;
};

// But for the last two functions, all of it is for the fiber of a task whose address space has
// segments, or is getting its first.
class FollowerSharedMemory {
 public:
  virtual ~FollowerSharedMemory() = default;

  // Follows a normalized call that has returned `value` on the leader, if it changes segments in
  // place. Returns whether it does, in which case the core has nothing left to do.
  virtual bool TryMemoryCall(FollowerTask& task, const MemoryCall& call, int64_t value,
                             const wire::Result& result) = 0;
  // The core has repeated a call itself, which has succeeded with the variant's own `value`.
  virtual void AfterMemoryCall(FollowerTask& task, const MemoryCall& call, uint64_t value,
                               const wire::Result& result) = 0;

  // What a RemoteCall needs to reach buffers in segments.
  virtual std::unique_ptr<SegmentBuffers> BuffersOf(FollowerTask& task) = 0;

  virtual SegmentFault OnFault(FollowerTask& task, siginfo_t& info) = 0;

  // For a join, while no thread moves. `spaces` are those of `state`, in the same order.
  virtual absl::Status Save(std::span<SegmentState* const> spaces, const SnapshotNames& names,
                            snapshot::State& state) = 0;
  virtual absl::Status Restore(std::span<SegmentState* const> spaces, const SnapshotThings& things,
                               const snapshot::State& state) = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_SHARED_MEMORY_H_
