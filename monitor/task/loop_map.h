// All that a stopped thread can still do while it is alone with its memory.

#ifndef MVX_MONITOR_TASK_LOOP_MAP_H_
#define MVX_MONITOR_TASK_LOOP_MAP_H_

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "monitor/task/round_state.h"
#include "monitor/task/task.h"

namespace mvx {

class LoopMap {
 public:
  // Rounds are merged at `head`, and unless `is_unrolled` after each branch too.
  LoopMap(Task& task, uint64_t head, bool is_unrolled)
      : task_(task), head_(head), is_unrolled_(is_unrolled) {}

  // For a follower, which has to cover the leader's map: takes these branches both ways from the
  // start. Its thread may have run on to a fault in what varies, which so does not end a way.
  void FollowLeader(std::set<uint64_t> forks) {
    forks_ = std::move(forks);
    passes_faults_ = true;
  }

  // Follows every way from the thread's place, for at most `limit` instructions, and leaves the
  // thread as it was. Returns whether none of them ends.
  bool Explore(uint32_t limit);
  // Whether it has failed at a store that it could not place.
  bool met_wide_store() const { return met_wide_store_; }

  // These need a map that is complete.

  // The states at `head`, one for each chain of calls. If the thread is there, its own is first.
  std::vector<const RoundState*> AtHead() const;
  // Whether each way can lead back to the first of them.
  bool ReturnsToHead() const;
  const std::set<uint64_t>& forks() const { return forks_; }
  // What any of the ways writes.
  RegisterSet written_registers() const { return written_registers_; }
  bool Writes(Range memory) const;

 private:
  struct Node {
    RoundState state;
    std::set<size_t> predecessors;
  };

  bool Walk(RoundState start, size_t origin);
  size_t Arrive(RoundState state);

  Task& task_;
  const uint64_t head_;
  const bool is_unrolled_;
  std::set<uint64_t> forks_;
  bool passes_faults_ = false;
  RegisterSet written_registers_ = 0;
  uint32_t steps_left_ = 0;
  bool met_wide_store_ = false;
  std::deque<Node> nodes_;
  std::map<uint64_t, std::vector<size_t>> by_address_;
  // The nodes whose state has changed since the ways from them were followed.
  std::set<size_t> due_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_LOOP_MAP_H_
