// The leader's part of named shared memory, as the wiring sees it.

#ifndef MVX_LEADER_SHM_SHARED_MEMORY_H_
#define MVX_LEADER_SHM_SHARED_MEMORY_H_

#include <memory>
#include <string>
#include <vector>

#include "leader/link/lockstep.h"
#include "leader/memory/mappings.h"
#include "leader/report/ledger.h"
#include "leader/task/settings.h"
#include "leader/task/shared_memory.h"
#include "monitor/monitor.h"
#include "shm/names.h"

namespace mvx {

// What shared memory needs from the rest of the leader.
struct SegmentSetup {
  bool holds_writes() const { return run.sealed().holds_shared_writes(); }

  const RunSettings& run;
  // The values of --shm-pointers, --shm-internal and --shm-profile.
  bool pointers = false;
  std::vector<std::string> internal;
  std::string profile;
  PathPatterns exempt;

  Monitor& monitor;
  RunLedger& ledger;
  const Mapper& mapper;
  Lockstep& lockstep;
};

std::unique_ptr<LeaderSharedMemory> MakeLeaderSharedMemory(SegmentSetup setup);

}  // namespace mvx

#endif  // MVX_LEADER_SHM_SHARED_MEMORY_H_
