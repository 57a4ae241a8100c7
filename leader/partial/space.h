// One address space of a partial run.

#ifndef MVX_LEADER_PARTIAL_SPACE_H_
#define MVX_LEADER_PARTIAL_SPACE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernel/memory_calls.h"
#include "kernel/range_map.h"
#include "leader/partial/pointers.h"
#include "leader/partial/run.h"
#include "leader/task/task.h"
#include "monitor/partial/traps.h"
#include "proto/wire.pb.h"

namespace mvx {

class Migrator;
class PartialThread;

// What partial execution needs from the rest of the leader.
struct PartialParts {
  PartialRun& run;
  Link& link;
  Lockstep& lockstep;
  RunLedger& ledger;
  Numbering& numbering;
  RunFiles& files;
  CallHandler& calls;
};

class PartialSpace {
 public:
  // A file that followers can map from their caches.
  struct CachedFile {
    std::string name;
    std::string sha256;
    // Where the file's first byte would lie.
    uint64_t origin = 0;
  };

  // For a program that `task` has just executed.
  PartialSpace(const PartialParts& parts, LeaderTask& task, const wire::Exec& exec);
  ~PartialSpace();
  PartialSpace(const PartialSpace&) = delete;
  PartialSpace& operator=(const PartialSpace&) = delete;

  // The space of a forked child, which has no replica until it enters a gate.
  std::shared_ptr<PartialSpace> Fork() const;

  Pointers& pointers() { return known_.pointers; }
  Traps& traps() { return known_.traps; }
  const std::map<uint64_t, Site>& sites() const { return known_.sites; }
  const RangeMap<CachedFile>& files() const { return known_.files; }
  // What a new replica starts from.
  const wire::Exec& blank() const { return *known_.blank; }
  uint64_t heap_end() const { return known_.heap_end; }
  std::vector<PartialThread*>& threads() { return threads_; }

  // Gives the followers a replica if they have none.
  Migrator& Replicate(ThreadId stream = ThreadId::kRun);
  // Null if there is no replica.
  Migrator* migrator() const { return migrator_.get(); }
  void DropReplica();

  // The rest is for the fiber of `task`, which has the turn.
  void ArmGates(LeaderTask& task);
  // Handles the trap at the program's first instruction, if `address` is that.
  void OnTrap(LeaderTask& task, uint64_t address);
  // `mirrored` says that the replica does the same.
  void OnMemoryCall(LeaderTask& task, const MemoryCall& call, int64_t value,
                    const wire::Mapping& mapping, bool mirrored);
  void OnPatch(const wire::Patch& patch, bool mirrored);

 private:
  // The part that a fork copies.
  struct Known {
    Pointers pointers;
    Traps traps;
    std::map<uint64_t, Site> sites;
    RangeMap<CachedFile> files;
    std::shared_ptr<const wire::Exec> blank;
    uint64_t heap_end = 0;
    // The program's first instruction, until it is reached.
    uint64_t start = 0;
  };

  PartialSpace(const PartialParts& parts, Known known);
  void AddMapping(LeaderTask& task, const wire::Mapping& mapping);
  void Clear(Range range, bool mirrored);
  void Unmap(Range range, bool mirrored);

  const PartialParts parts_;
  Known known_;
  std::vector<PartialThread*> threads_;
  std::unique_ptr<Migrator> migrator_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_SPACE_H_
