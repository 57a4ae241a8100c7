// The leader's way to its external segments: it makes each access for real, and publishes it.

#ifndef MVX_LEADER_SHM_MEMORY_H_
#define MVX_LEADER_SHM_MEMORY_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "kernel/marshal/remote.h"
#include "leader/shm/registry.h"
#include "leader/task/task.h"
#include "monitor/shm/memory.h"

namespace mvx {

// The instructions of one address space that access segments, by their addresses.
struct SegmentSites {
  // How often each has come to the monitor.
  absl::flat_hash_map<uint64_t, uint32_t> counts;
  // Where those came from that a patch has moved without leading them to the agent.
  absl::flat_hash_map<uint64_t, uint64_t> origins;
  // The bulk functions have been looked for.
  bool has_bulk = false;
};

class LeaderSegmentMemory : public SegmentMemory {
 public:
  // From now on the task's address space counts as one with segments.
  LeaderSegmentMemory(LeaderTask& task, SegmentRegistry& registry);

  LeaderTask& leading() const { return task_; }
  SegmentRegistry& registry() const { return registry_; }
  const SegmentSetup& setup() const { return registry_.setup(); }
  SegmentSites& sites() const;

  [[noreturn]] void Refuse(const std::string& what, const std::string& remedy) override;
  void OnProtection(const Segment& segment) override;
  bool AgreeOnInterlude() override;
  void OnAccessForAgent(uint64_t site) override;

  // Makes a call on the backings of the segments that its addresses name.
  int64_t Execute(const MemoryCall& call);
  // Whether the call can change a segment.
  bool IsChangedBy(RemoteCall& call) const;

 private:
  void Replicate(Access& access, const Segment& segment) override;
  void MakeUnseen(Access& access, const Segment& segment) override;
  void Publish(const std::string& record);
  // Runs `change` while the backing of `range`, which lies in one segment, is writable.
  template <typename Change>
  void Unlocked(Range range, Change change);
  int64_t ExecuteFutex(const MemoryCall& call);

  LeaderTask& task_;
  SegmentRegistry& registry_;
};

}  // namespace mvx

#endif  // MVX_LEADER_SHM_MEMORY_H_
