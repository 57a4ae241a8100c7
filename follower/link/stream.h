// The events of one thread that a follower has received and not yet verified.
//
// Records of the leader's agent go on into the ring of the thread's own agent, up to the next event
// of the leader's monitor. Those never enter the variant's memory, so it cannot skip or forge them.

#ifndef MVX_FOLLOWER_LINK_STREAM_H_
#define MVX_FOLLOWER_LINK_STREAM_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agents/abi/shared.h"
#include "proto/snapshot.pb.h"
#include "proto/wire.pb.h"

namespace mvx {

class Stream {
 public:
  void Add(wire::Chunk chunk, uint64_t batch);

  // For a join. A saved stream is rebuilt with BeginAt, Add and SkipTo, which passes over what had
  // been verified of the first item, and fails if there is no such place.
  void Save(snapshot::Stream& saved) const;
  void BeginAt(const snapshot::Stream& saved) {
    received_ = written_ = consumed_ = saved.start();
    events_ = saved.events();
  }
  bool SkipTo(uint64_t consumed);

  // The agent to feed, or none.
  void Attach(Slot* slot);
  // Keeps events from the agent, so that every call comes to the monitor.
  void set_paused(bool paused) { paused_ = paused; }
  // Drops what the agent has verified, and gives it more.
  void Sync();
  // The number of bytes that have been verified since the last call.
  uint64_t TakeDropped() { return std::exchange(dropped_, 0); }

  bool empty() const { return items_.empty(); }
  // An event of the leader's monitor is next after those in the ring.
  bool awaits_monitor() const { return fed_ < items_.size() && !starved_; }
  // The same, after so few that the thread is likely to stop at once.
  bool stops_soon() const {
    return awaits_monitor() && written_ - consumed_ <= kPageSize &&
           items_[fed_].chunk.cpu_ms() == 0;
  }
  bool has_meeting() const { return !empty() && items_.front().chunk.event().has_meeting(); }
  // Whether the agent must say when it runs out, as there is more for it.
  bool starved() const { return starved_; }
  // The variant has passed over a record without comparing it.
  bool has_false_claim() const { return has_false_claim_; }
  // Counts up with each verified event or group of them.
  uint64_t progress() const { return progress_; }

  // See wire::Mismatch.
  uint64_t position() const { return consumed_ + events_; }

  // These need a stream that is not empty.
  uint64_t batch() const { return items_.front().batch; }
  uint64_t cpu_ms() const { return items_.front().chunk.cpu_ms(); }
  // Null if the next event is the agent's.
  const wire::Event* event() const;
  // The next event if it is an entry or a result, whoever made it. Else, or if damaged, nothing.
  std::string_view record() const;
  // For the monitor, while the thread is stopped.
  void Pop();

  // The last few verified events, as text, and the next one.
  std::vector<std::string> Recent() const;
  std::string DescribeNext() const;

 private:
  struct Item {
    wire::Chunk chunk;
    uint64_t batch = 0;
    // Among the bytes of all the agent's records.
    uint64_t start = 0;
    size_t size = 0;

    uint64_t end() const { return start + chunk.records().size(); }
  };

  bool IsProven(std::string_view record) const;
  void DropFront();
  void DropConsumed();
  bool IsForMonitor(size_t index) const;
  void Feed();

  std::deque<Item> items_;
  std::deque<Item> history_;
  size_t history_size_ = 0;
  // Positions: the end of all records, of those in the ring, and of the verified ones.
  uint64_t received_ = 0;
  uint64_t written_ = 0;
  uint64_t consumed_ = 0;
  // The monitor's events that are verified.
  uint64_t events_ = 0;
  // How many items at the front are wholly in the ring.
  size_t fed_ = 0;
  uint64_t progress_ = 0;
  uint64_t dropped_ = 0;
  Slot* slot_ = nullptr;
  bool paused_ = false;
  bool starved_ = false;
  bool has_false_claim_ = false;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_LINK_STREAM_H_
