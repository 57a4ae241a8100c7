#ifndef MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_
#define MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "leader/outputs/file.h"
#include "leader/outputs/undo/journal.h"

namespace mvx {

class DescriptorTable;

struct OutputOptions {
  // Nothing may leave the run before it is verified.
  bool holds = false;
  // A send may return at once and wait in a queue, where its file has one.
  bool queues = false;
  // No unverified write may stay in a regular file after a divergence.
  bool guards_files = false;
  // Such a write may be made at once and undone then. Else it waits for the followers.
  bool undoes = false;
  // Whoever reads a pipe or a pair of sockets that the run has made is checked too.
  bool trusts_own_pipes = false;
  // This process's descriptors that the program gets too.
  std::vector<int> inherited = {};
  // The patterns of --exempt-files.
  std::vector<std::string> exempt = {};
};

// The outputs of one run, as its event loop sees them. It must outlive the descriptor tables.
class RunOutputs {
 public:
  // What it needs of that loop.
  struct Loop {
    // Passes over the agents' rings once, and gives the tables their records.
    std::function<void()> drain_each_ring;
    // The batch that will hold all that has been drained.
    std::function<uint64_t()> open_batch;
    RunProcesses processes;
  };

  RunOutputs(const OutputOptions& options, Bell& bell, Histogram* hold_times, Loop loop);

  RunFiles& files() { return files_; }
  Outbox& outbox() { return files_.outbox; }
  Journal& journal() { return journal_; }
  // The files that agents have to leave to the monitor.
  QueuedFiles queued_files() const {
    return options_.queues ? files_.boundary.output_files() : QueuedFiles();
  }
  // Whether the program has listened, or has a queue for a socket.
  bool has_clients() const;

  // Takes in all that the agents have published.
  void DrainRings();
  // Whether an agent has closed a descriptor that the next DrainRings will be done with.
  bool has_closed_descriptors() const { return !closed_.empty(); }
  // Gives each new held send its batch. `demand` closes the open batch, and returns its number.
  void AssignBatches(absl::FunctionRef<uint64_t()> demand);
  // Acts on all that `verified` covers.
  void Release(uint64_t verified);
  // The run halts. Call it while the program's threads are stopped, and still have their files.
  void OnHalt();

 private:
  friend class DescriptorTable;

  struct ClosedDescriptor {
    std::weak_ptr<DescriptorTable> table;
    int fd = 0;
  };

  void DrainEachRing();

  const OutputOptions options_;
  Bell& bell_;
  const Loop loop_;
  RunFiles files_;
  Journal journal_;
  std::set<DescriptorTable*> tables_;
  std::vector<ClosedDescriptor> closed_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_
