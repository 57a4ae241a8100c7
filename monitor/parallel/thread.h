// A thread's part in the parallel modes, as far as both monitors treat it alike.
//
// Agents order what the program does, with the wall of clocks. What a monitor does for a thread is
// ordered by the turn, which a thread takes when it stops for an event and gives up before it goes
// on. A thread never waits for a clock while it has the turn.

#ifndef MVX_MONITOR_PARALLEL_THREAD_H_
#define MVX_MONITOR_PARALLEL_THREAD_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "agents/abi/sync/clocks.h"

namespace mvx {

class Task;

class Ordering {
 public:
  explicit Ordering(Task& task) : task_(task) {}

  // The mode is parallel, and the thread shares memory with another or has since its last exec.
  bool active() const { return active_; }
  bool has_turn() const { return has_turn_; }
  void set_has_turn(bool has_turn) { has_turn_ = has_turn; }
  Wall wall() const;

  // The task has a new slot.
  void Reset(bool alone);
  // The task is the child of `parent`'s call, and has its slot.
  void Inherit(Ordering& parent, bool is_fork);

  // The thread has got memory that others may come to share. For the parallel modes only.
  void Activate();

  // Lets go of all clocks. The thread takes them again before it goes on.
  void Release() const;
  // A handler runs outside the section that its signal interrupted. `frame` is its stack pointer.
  void EnterHandler(int signal, uint64_t frame);
  void LeaveHandler(uint64_t frame);

 private:
  Task& task_;
  bool active_ = false;
  bool has_turn_ = false;
  // The sections that handlers have interrupted, by frame.
  std::vector<std::pair<uint64_t, ClockSet>> interrupted_;
};

// For a fiber: waits until `done`, which can only change with `clock`.
void AwaitClock(SyncClock& clock, const std::function<bool()>& done);

}  // namespace mvx

#endif  // MVX_MONITOR_PARALLEL_THREAD_H_
