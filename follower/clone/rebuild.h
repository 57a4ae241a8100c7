#ifndef MVX_FOLLOWER_CLONE_REBUILD_H_
#define MVX_FOLLOWER_CLONE_REBUILD_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "follower/clone/parts.h"

namespace mvx {

// Builds the variant that a snapshot describes, and trusts nothing in it. All of this is for one
// fiber, which some failures end as they would a task's.
class Rebuild {
 public:
  // Starts a sandbox with the task of this thread, which has no fiber yet.
  using Starter = std::function<absl::StatusOr<FollowerTask*>(ThreadId)>;

  Rebuild(const CloneParts& parts, const snapshot::State& state) : parts_(parts), state_(state) {}

  // Makes the processes, their threads and their mappings.
  absl::Status Build(const Starter& start);
  absl::Status Fill(const snapshot::Content& content);
  // Gives each thread its state, and lets all go on.
  absl::Status Finish();

 private:
  // The tasks of an address space by process, in the state's order.
  using Processes = std::vector<std::vector<FollowerTask*>>;

  absl::Status CheckShape() const;
  absl::Status MakeShared();
  absl::StatusOr<FollowerTask*> AddChild(FollowerTask& parent, uint64_t flags,
                                         const snapshot::Thread& saved);
  absl::Status BuildSpace(const snapshot::Space& saved, Processes& processes);
  absl::Status Populate(const snapshot::Space& saved, const std::shared_ptr<AddressSpace>& space,
                        Processes& processes);
  absl::Status Map(FollowerTask& thread, FdInjector& injector, const snapshot::Mapping& mapping);

  const CloneParts& parts_;
  const snapshot::State& state_;
  std::vector<UniqueFd> objects_;
  std::vector<std::shared_ptr<TurnGroup>> groups_;
  std::vector<Processes> spaces_;
  uint64_t filled_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_REBUILD_H_
