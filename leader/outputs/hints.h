// Hints tell the leader's agent what it may do with a descriptor without stopping in the monitor.
// The monitor writes them here and nowhere else. The program can write them too, so nothing that is
// unverified leaves on their word. That takes a FileGrant, which it cannot write.

#ifndef MVX_LEADER_OUTPUTS_HINTS_H_
#define MVX_LEADER_OUTPUTS_HINTS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "agents/abi/shared.h"
#include "leader/outputs/file_facts.h"

namespace mvx {

// The hints of one address space.
class Hints {
 public:
  explicit Hints(ProcessPage& page) : page_(page) {}

  static bool Cover(int fd) { return static_cast<uint32_t>(fd) < ProcessPage::kDescriptors; }

  // With empty `facts`, the agent leaves the descriptor's calls to the monitor. `more` has the
  // flags that do not follow from the facts.
  void Set(int fd, const FileFacts& facts, int more) {
    using Hint = DescriptorHint;
    if (!Cover(fd)) return;
    // The monitor's call may meet an error that the agent's last read did not.
    ForgetRequest(fd);
    // Only the agent can know that nothing else leads to a socket: it has accepted that itself.
    constexpr int kAccepted = Hint::kKnown | Hint::kSocket | Hint::kOutside;
    const bool is_sole = (page_.hints[fd].flags & (kAccepted | Hint::kShared)) == kAccepted;
    const int known = Hint::kKnown | (facts.socket ? Hint::kSocket : 0) |
                      (facts.datagrams ? Hint::kDatagrams : 0) |
                      (facts.never_blocks ? Hint::kNeverBlocks : 0) |
                      (facts.outside ? Hint::kOutside : 0) | (facts.exempt ? Hint::kExempt : 0) |
                      (facts.discards ? Hint::kDiscards : 0) |
                      (facts.may_be_queued && !is_sole ? Hint::kShared : 0);
    page_.SetHint(fd, (facts.exists && facts.maps == FileFacts::kNotMaps ? known : 0) | more);
  }

  // The descriptor now has a twin, or any may have.
  void Share(int fd) {
    constexpr int kClient = DescriptorHint::kSocket | DescriptorHint::kOutside;
    if (Cover(fd) && (page_.hints[fd].flags & kClient) == kClient)
      page_.hints[fd].flags |= DescriptorHint::kShared;
  }
  void ShareAll() {
    for (int fd = 0; std::cmp_less(fd, Used().size()); ++fd) Share(fd);
  }

  // Whether an agent has accepted the connection and read from it, and has no queue for a reply.
  bool AwaitsFirstReply(int fd) const {
    using Hint = DescriptorHint;
    return Cover(fd) && page_.hints[fd].has_received.load(std::memory_order_relaxed) &&
           (page_.hints[fd].flags & ~Hint::kNeverBlocks) ==
               (Hint::kKnown | Hint::kSocket | Hint::kOutside);
  }
  void ForgetRequest(int fd) { page_.hints[fd].has_received = false; }

  Destinations& destinations() { return page_.destinations; }

  // Makes the agent ask again about every descriptor.
  void Forget() {
    for (DescriptorHint& hint : Used()) hint.flags &= DescriptorHint::kQueued;
  }

  // The monitor closes these descriptors. See kFromPeer.
  void CountCloses(uint32_t first, uint32_t last) {
    for (uint32_t fd = first; fd <= last && fd < Used().size(); ++fd) page_.CountClose(fd);
  }

  // Lets the agent close a queued descriptor, and take it out of `epoll` unless that is negative.
  void AllowClose(int fd, int epoll) {
    page_.only_epoll = epoll;
    page_.hints[fd].flags |= DescriptorHint::kClosable;
  }

 private:
  friend class QueueHint;
  friend class WriteGrant;

  std::span<DescriptorHint> Used() const {
    return {page_.hints, std::min<size_t>(page_.hints_used, ProcessPage::kDescriptors)};
  }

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
  void Grant(uint32_t slot, size_t room, SinkKind sink, uint32_t epoch) {
    hint_.sink = sink;
    hint_.epoch = epoch;
    hint_.credit = static_cast<int32_t>(room);
    hint_.owner = static_cast<uint16_t>(slot);
  }
  void AddCredit(int64_t change) { hint_.credit += static_cast<int32_t>(change); }
  void Revoke() { hint_.owner = DescriptorHint::kNobody; }
  // After Revoke: whether an agent may yet publish a send.
  bool is_in_use() const { return hint_.users != 0; }
  void ForbidClose() { hint_.flags &= ~DescriptorHint::kClosable; }
  // The monitor has an error to report, so all calls have to come to it.
  void OnFailure() {
    if (!closed_by_agent_) hint_.flags = DescriptorHint::kQueued;
  }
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

// The FileGrant of one descriptor that the hints cover.
class WriteGrant {
 public:
  WriteGrant(Hints& hints, int fd) : grant_(hints.page_.permits.grants[fd]) {}
  ~WriteGrant() { Revoke(); }
  WriteGrant(const WriteGrant&) = delete;
  WriteGrant& operator=(const WriteGrant&) = delete;

  void Give(FileId file, FileGrant::Place place, bool is_exempt) {
    grant_.is_exempt = is_exempt;
    grant_.device = file.first;
    grant_.inode = file.second;
    grant_.place = place;
  }
  void OnPositionShared() {
    if (grant_.place == FileGrant::kAtPosition) grant_.place = FileGrant::kAtOffset;
  }
  void Revoke() { grant_.place = FileGrant::kNowhere; }

 private:
  FileGrant& grant_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_HINTS_H_
