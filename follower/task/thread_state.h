// What a follower's monitor knows of a thread between two events. The rest is in members of its
// Task and its ThreadMode: the Position, registers, signal mask, turn and any interrupted call.
// Where the thread's fiber waits for its next event, no local variable holds anything that a new
// fiber could not work out again, except in the middle of a spawn, an exec, a mapping or an access
// to a segment. The plan points to its row and its own buffers, so it cannot be copied bytewise.

#ifndef MVX_FOLLOWER_TASK_THREAD_STATE_H_
#define MVX_FOLLOWER_TASK_THREAD_STATE_H_

#include <cstdint>

#include "follower/task/guards.h"
#include "kernel/marshal/remote.h"

namespace mvx {

// What the kernel would do when the thread ends, had it been told.
struct ExitDuties {
  // The id that the program knows.
  int32_t tid = 0;
  uint64_t clear_tid = 0;
  uint64_t robust_list = 0;
};

// How far the thread's present call has got, by the event that it waits for.
enum class CallStep : uint8_t {
  kStopped,      // None: the thread has only just stopped.
  kEntry,        // The leader's entry.
  kAgentResult,  // The result that goes with an entry which the agent has verified.
  kOutcome,      // A spawn, an exec or the result.
  kResult,       // After a spawn: the result, which may follow a change of turns.
  kFirstTurn,    // In the child of a spawn: its first turn.
};

struct ThreadState {
  CallStep step = CallStep::kStopped;
  // The call's arguments and inputs, as they were when the thread stopped.
  CallPlan plan;
  // The flags of the leader's entry.
  uint8_t entry_flags = 0;

  ExitDuties exit_duties;
  Guards guards;
  // The monitor knows why the thread will die.
  bool doomed = false;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_THREAD_STATE_H_
