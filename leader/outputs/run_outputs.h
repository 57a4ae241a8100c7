#ifndef MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_
#define MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "leader/outputs/file.h"

namespace mvx {

class DescriptorTable;

struct OutputOptions {
  // Nothing may leave the run before it is verified.
  bool holds = false;
  // A send may return at once and wait in a queue, where its file has one.
  bool queues = false;
  // Whoever reads a pipe or a pair of sockets that the run has made is checked too.
  bool trusts_own_pipes = false;
  // This process's descriptors that the program gets too.
  std::vector<int> inherited = {};
};

// The outputs of one run, as its event loop sees them. It must outlive the descriptor tables.
class RunOutputs {
 public:
  // `drain_each_ring` passes over the agents' rings once, and gives the tables their records.
  // `is_traced` says whether a process is one of the run's.
  RunOutputs(const OutputOptions& options, Bell& bell, Histogram* hold_times,
             std::function<void()> drain_each_ring, std::function<bool(pid_t)> is_traced);

  RunFiles& files() { return files_; }
  Outbox& outbox() { return files_.outbox; }
  // Whether the program has listened, or has a queue.
  bool has_clients() const;

  // Takes in all that the agents have published.
  void DrainRings();
  // Whether an agent has closed a queue that the next DrainRings will end.
  bool has_closed_queues() const { return !closed_.empty(); }
  // Gives each new held send its batch. `demand` closes the open batch, and returns its number.
  void AssignBatches(absl::FunctionRef<uint64_t()> demand);
  // Ends the run's outputs: sends what `verified` covers, and drops the rest. It gives up on a peer
  // that takes nothing for `patience`, and on all after `limit` or when `interrupted`.
  void Finish(uint64_t verified, Clock::duration patience, Clock::duration limit,
              absl::FunctionRef<bool()> interrupted);

 private:
  friend class DescriptorTable;

  struct ClosedQueue {
    std::weak_ptr<DescriptorTable> table;
    int fd = 0;
  };

  const OutputOptions options_;
  Bell& bell_;
  const std::function<void()> drain_each_ring_;
  RunFiles files_;
  std::set<DescriptorTable*> tables_;
  std::vector<ClosedQueue> closed_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_RUN_OUTPUTS_H_
