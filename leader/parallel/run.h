// The leader's part of the parallel modes. See monitor/parallel/thread.h.

#ifndef MVX_LEADER_PARALLEL_RUN_H_
#define MVX_LEADER_PARALLEL_RUN_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "leader/task/feature.h"
#include "monitor/settings.h"

namespace mvx {

class ParallelRun : public Feature {
 public:
  // With `segments_move`, each process may map the same memory at another address.
  ParallelRun(Threads threads, bool segments_move, Link& link, RunLedger& ledger, Bell& bell)
      : threads_(threads),
        segments_move_(segments_move),
        link_(link),
        ledger_(ledger),
        bell_(bell) {}

  void Attach(LeaderTask& task) override;
  void Describe(wire::Hello& hello) const override;
  // Frees the clocks of dead threads. Followers have been told of the deaths by now.
  void Serve() override;
  void Explain(wire::Divergence& divergence) const override;

 private:
  class Thread;

  // A clock that a thread held when it died.
  struct Orphan {
    std::shared_ptr<TurnGroup> group;
    ClockNumber clock = 0;
    // Followers free the clocks of a thread that ends by itself when they end it.
    bool expected = false;
  };

  const Threads threads_;
  const bool segments_move_;
  Link& link_;
  RunLedger& ledger_;
  Bell& bell_;
  uint64_t thread_count_ = 0;
  std::vector<Orphan> orphans_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARALLEL_RUN_H_
