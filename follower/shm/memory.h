// A follower's way to external segments: it checks each access against the leader's, and takes what
// the leader has read.

#ifndef MVX_FOLLOWER_SHM_MEMORY_H_
#define MVX_FOLLOWER_SHM_MEMORY_H_

#include <string>

#include "follower/task/task.h"
#include "monitor/shm/memory.h"

namespace mvx {

class FollowerSegmentMemory : public SegmentMemory {
 public:
  // From now on the task's address space counts as one with segments.
  explicit FollowerSegmentMemory(FollowerTask& task);

  // Whether the run has --shm-pointers, for which followers keep shadows of the segments.
  bool pointers() const { return task_.hello().shm().pointers(); }

  [[noreturn]] void Refuse(const std::string& what, const std::string& remedy) override;
  bool AgreeOnInterlude() override;

 private:
  void Replicate(Access& access, const Segment& segment) override;
  void MakeUnseen(Access& /*access*/, const Segment& /*segment*/) override {}
  void UseShadow(Access& access, const Segment& segment);

  FollowerTask& task_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_SHM_MEMORY_H_
