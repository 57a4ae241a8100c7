// Hints tell the leader's agent what it may do with a descriptor without stopping in the monitor.
// The monitor writes them here and nowhere else. The program can write them too, so the monitor
// decides nothing by them.

#ifndef MVX_LEADER_OUTPUTS_HINTS_H_
#define MVX_LEADER_OUTPUTS_HINTS_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "agents/abi/shared.h"
#include "leader/outputs/file_facts.h"

namespace mvx {

// The hints of one address space.
class Hints {
 public:
  explicit Hints(ProcessPage& page) : page_(page) {}

  static bool Cover(int fd) { return static_cast<uint32_t>(fd) < ProcessPage::kDescriptors; }

  // With empty `facts`, the agent leaves the descriptor's calls to the monitor.
  void Set(int fd, const FileFacts& facts, bool queued) {
    const int known = DescriptorHint::kKnown | (facts.socket ? DescriptorHint::kSocket : 0) |
                      (facts.never_blocks ? DescriptorHint::kNeverBlocks : 0) |
                      (facts.outside ? DescriptorHint::kOutside : 0);
    page_.SetHint(fd, (facts.exists && facts.maps == FileFacts::kNotMaps ? known : 0) |
                          (queued ? DescriptorHint::kQueued : 0));
  }

  // Makes the agent ask again about every descriptor.
  void Forget() {
    const size_t used = std::min<size_t>(page_.hints_used, ProcessPage::kDescriptors);
    for (DescriptorHint& hint : std::span(page_.hints, used)) hint.flags &= DescriptorHint::kQueued;
  }

  // Lets the agent close a queued descriptor, and take it out of `epoll` unless that is negative.
  void AllowClose(int fd, int epoll) {
    page_.only_epoll = epoll;
    page_.hints[fd].flags |= DescriptorHint::kClosable;
  }

 private:
  friend class QueueHint;

  ProcessPage& page_;
};

// The hint of one descriptor, for as long as the descriptor has a queue.
class QueueHint {
 public:
  QueueHint(Hints& hints, int fd) : hint_(hints.page_.hints[fd]) {
    Revoke();
    hint_.flags |= DescriptorHint::kQueued;
  }
  ~QueueHint() {
    if (!closed_by_agent_) hint_.flags = 0;
  }
  QueueHint(const QueueHint&) = delete;
  QueueHint& operator=(const QueueHint&) = delete;

  // Lets the agent of the thread in `slot` add `room` bytes to the queue.
  void Grant(uint32_t slot, size_t room) {
    hint_.credit = static_cast<int32_t>(room);
    hint_.owner = static_cast<uint16_t>(slot);
  }
  void AddRoom(size_t size) { hint_.credit += static_cast<int32_t>(size); }
  void Revoke() { hint_.owner = DescriptorHint::kNobody; }
  void ForbidClose() { hint_.flags &= ~DescriptorHint::kClosable; }
  // The monitor has an error to report, so all calls have to come to it.
  void OnFailure() { hint_.flags = DescriptorHint::kQueued; }
  // The number and its hint may be another descriptor's by now.
  void OnClosedByAgent() {
    closed_by_agent_ = true;
    ForbidClose();
  }
  bool closed_by_agent() const { return closed_by_agent_; }

 private:
  DescriptorHint& hint_;
  bool closed_by_agent_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_HINTS_H_
