#ifndef MVX_LEADER_TASK_MEETINGS_H_
#define MVX_LEADER_TASK_MEETINGS_H_

#include <optional>

#include "base/clock.h"
#include "leader/link/link.h"
#include "leader/link/lockstep.h"
#include "leader/task/state_sample.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// The leader's side of one thread's meetings: see monitor/task/meeting.h.
class Meetings {
 public:
  Meetings(Task& task, Link& link, Lockstep& lockstep)
      : task_(task), link_(link), lockstep_(lockstep) {}

  // The thread has produced an event, and begins a new computation.
  void OnEvent(Clock::time_point now);
  // The monitor has kept the thread from running, while followers have run on.
  void NoteStall(Clock::duration duration);

  // Whether Advance has something to do, for a thread that has kept others waiting `since` then.
  bool IsDue(Clock::time_point now, Clock::time_point since) const;
  // The thread is running to its first offer, and should be left to that.
  bool is_leading() const { return under_way() && failed_offers_ == 0; }
  // A follower has come to the first offer but for residue, and is likely to come to the second.
  bool is_promising() const { return under_way() && allows_residue_ && failed_offers_ == 1; }
  // The thread is likely to be still in the computation in which it was last pre-empted.
  bool has_just_met(Clock::time_point now) const;

  // For the interrupted thread, which may run some instructions: takes the next step. If followers
  // have come to the thread's place, it returns the event that takes that.
  std::optional<wire::Meeting> Advance();

 private:
  // Followers hold the thread.
  bool under_way() const { return sample_.has_value(); }
  void Hold();
  // If there is too much to sample, the meeting is off for a while.
  void Sample();
  // Lets the thread run on to the next offer, further than a follower that has `searched` that
  // long.
  void LeadAfterMiss(Clock::duration searched);
  Clock::duration CpuTime() const;
  // The thread has `used` that much processor time.
  std::optional<wire::Meeting> Offer(Clock::duration used);
  Clock::duration Slice() const;

  Task& task_;
  Link& link_;
  Lockstep& lockstep_;
  // The present computation.
  Clock::time_point began_ = Clock::now();
  Clock::duration stalled_ = {};
  // The time less the thread's processor time, at the first stall. It grows while that does not
  // run.
  std::optional<Clock::time_point> first_seen_;
  std::optional<StateSample> sample_;
  int failed_offers_ = 0;
  bool allows_residue_ = false;
  // How long it had lasted at the hold, and the thread's processor time then and at the next offer.
  Clock::duration age_ = {};
  Clock::duration held_at_ = {};
  Clock::duration offer_at_ = {};
  Clock::time_point next_step_;
  Clock::duration between_looks_ = {};

  // When the last meeting came about, and how long the last sample took.
  std::optional<Clock::time_point> met_at_;
  Clock::duration sampling_ = {};
  // What has been lost since then on offers that a follower has missed.
  Clock::duration wasted_ = {};
  int misses_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_MEETINGS_H_
