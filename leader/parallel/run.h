// The leader's monitor in the parallel modes. See monitor/parallel/thread.h. In the serial mode,
// and while a thread is alone, none of this does anything.

#ifndef MVX_LEADER_PARALLEL_RUN_H_
#define MVX_LEADER_PARALLEL_RUN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agents/abi/sync/state.h"
#include "monitor/memory/address_space.h"

namespace mvx {

class Leader;
class LeaderTask;

void ConfigureOrdering(LeaderTask& task, SyncState& state);

// For the task's fiber. The thread has stopped for an event, and takes the turn.
void Arrive(LeaderTask& task, bool at_call);
// The thread is about to go on. It gives up the turn, and takes the clocks that it needs.
void Depart(LeaderTask& task);

// Whether other threads rely on this one to reach its next operation, so that it cannot simply be
// stopped or killed where it is.
bool OthersRelyOn(const LeaderTask& task);

// Checks a record of the sync agent's, and counts it.
bool CountSyncRecord(Leader& leader, std::string_view record);

// The clocks that threads held when they died.
class OrphanedClocks {
 public:
  // The task is about to leave its address space.
  void Collect(LeaderTask& task);
  // Frees them. Followers must have been told of the deaths.
  void Free(Leader& leader);

 private:
  struct Orphan {
    std::shared_ptr<TurnGroup> group;
    ClockNumber clock = 0;
    // Followers free the clocks of a thread that ends by itself when they end it.
    bool expected = false;
  };

  std::vector<Orphan> orphans_;
};

// What to add to the hint of a divergence.
inline constexpr char kRaceHint[] =
    "Threads ran in parallel, so the cause may also be a data race, or synchronisation that mvx "
    "cannot see. Run the program with --threads serial, which is right for both.";

}  // namespace mvx

#endif  // MVX_LEADER_PARALLEL_RUN_H_
