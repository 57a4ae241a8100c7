// Whether a word of a following thread's state is the leader's, given all that differs between
// variants by design.

#ifndef MVX_FOLLOWER_TASK_STATE_MATCH_H_
#define MVX_FOLLOWER_TASK_STATE_MATCH_H_

#include <cstdint>

#include "kernel/layout.h"
#include "monitor/task/meeting.h"

namespace mvx {

class StateMatch {
 public:
  StateMatch(const Layout& layout, GuardValues leaders, GuardValues own)
      : layout_(layout), leaders_(leaders), own_(own) {}

  // What this variant most likely has where the leader has `value`: at the leader's address `at`,
  // or with 0 in a register.
  uint64_t Expected(uint64_t value, uint64_t at) const;

  // Whether they are equal, but for addresses, guards and what is made or left of those.
  bool Matches(uint64_t leaders, uint64_t own, uint64_t at) const;

 private:
  uint64_t Own(uint64_t address) const { return layout_.FromLeader(LeaderAddress(address)); }

  const Layout layout_;
  const GuardValues leaders_;
  const GuardValues own_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_STATE_MATCH_H_
