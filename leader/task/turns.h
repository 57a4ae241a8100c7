// The leader's side of the turn. It hands out the tickets, and followers repeat their order.

#ifndef MVX_LEADER_TASK_TURNS_H_
#define MVX_LEADER_TASK_TURNS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "leader/link/link.h"
#include "monitor/task/task.h"

namespace mvx {

inline bool HasTurn(const Task& task) {
  return task.has_space() && task.slot().turn.claim.load() == task.turn().page->serving.load();
}

// Whether other threads rely on this one to reach its next event, so that it cannot simply be
// stopped or killed where it is.
inline bool OthersRelyOn(const Task& task) {
  return HasTurn(task) ||
         (task.has_space() && task.mode().parallel() && !task.slot().sync.after_call);
}

// Gives out the numbers by which the stream names threads and turn groups.
class Numbering {
 public:
  ThreadId NewThread() { return ThreadId{++last_thread_}; }
  uint64_t NewTurnGroup() { return ++last_group_; }

 private:
  uint64_t last_thread_ = 0;
  uint64_t last_group_ = 0;
};

// Passes the turn over the tickets of threads that have died, and tells the followers.
class TurnRepairs {
 public:
  TurnRepairs(Link& link, Bell& bell) : link_(link), bell_(bell) {}

  // A thread has left `group`, and may have had a ticket.
  void OnDeparture(const std::shared_ptr<TurnGroup>& group);
  // For the event loop.
  void Serve();
  bool pending() const { return !repairs_.empty(); }

 private:
  // A turn group in which a ticket before `until` may have lost its holder.
  struct Repair {
    std::shared_ptr<TurnGroup> group;
    uint32_t until = 0;
  };

  bool SkipLostTickets(const Repair& repair);

  Link& link_;
  Bell& bell_;
  std::vector<Repair> repairs_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_TURNS_H_
