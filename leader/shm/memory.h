// The leader's way to its external segments: it makes each access for real, and publishes it.

#ifndef MVX_LEADER_SHM_MEMORY_H_
#define MVX_LEADER_SHM_MEMORY_H_

#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/marshal/remote.h"
#include "leader/run.h"
#include "monitor/shm/buffers.h"

namespace mvx {

class LeaderTask;

// Whether a write to a segment waits for the followers.
bool HoldsSegmentWrites(const RunOptions& options);

class LeaderSegmentMemory : public SegmentBuffers {
 public:
  explicit LeaderSegmentMemory(LeaderTask& task);

  [[noreturn]] void Refuse(const std::string& what, const std::string& remedy) override;
  void OnProtection(const Segment& segment) override;

  // Makes a call on the backings of the segments that its addresses name.
  int64_t Execute(Call call);
  // Whether the call can change a segment.
  bool IsChangedBy(RemoteCall& call) const;

 private:
  void Replicate(Access& access, const Segment& segment) override;
  void MakeUnseen(Access& access, const Segment& segment) override;
  void Publish(const std::string& record);
  // Runs `change` while the backing of `range`, which lies in one segment, is writable.
  template <typename Change>
  void Unlocked(Range range, Change change);
  int64_t ExecuteFutex(Call call);

  LeaderTask& task_;
};

// Whether the call changes a word in a segment atomically, and so cannot work on a copy.
bool ChangesSharedFutex(const RemoteCall& call);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_MEMORY_H_
