// A follower's way to external segments: it checks each access against the leader's, and takes what
// the leader has read.

#ifndef MVX_FOLLOWER_SHM_MEMORY_H_
#define MVX_FOLLOWER_SHM_MEMORY_H_

#include <string>

#include "monitor/shm/buffers.h"

namespace mvx {

class FollowerTask;

class FollowerSegmentMemory : public SegmentBuffers {
 public:
  explicit FollowerSegmentMemory(FollowerTask& task);

  [[noreturn]] void Refuse(const std::string& what, const std::string& remedy) override;

 private:
  void Replicate(Access& access, const Segment& segment) override;
  void MakeUnseen(Access& /*access*/, const Segment& /*segment*/) override {}
  void UseShadow(Access& access, const Segment& segment);

  FollowerTask& task_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_SHM_MEMORY_H_
