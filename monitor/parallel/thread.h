// A thread in the parallel modes, as far as both monitors treat it alike.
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
#include "monitor/task/task.h"

namespace mvx {

class ParallelThread : public ThreadMode {
 public:
  ParallelThread(Task& task, bool one_clock) : task_(task), one_clock_(one_clock) {}

  // Nothing is ordered until the thread shares memory with another. From then on all is, until its
  // next exec.
  bool parallel() const override { return shares_memory_; }
  void OnSharing() override { task_.slot().sync.ordered = shares_memory_ = true; }

  void OnNewSlot() override;
  void OnBirth(ThreadMode& parent, bool is_fork) override;
  void BeginCall(bool yields) override;
  void ReleaseClocks() override;
  // A handler runs outside the section that its signal interrupted.
  void EnterHandler(int signal, uint64_t frame) override;
  void LeaveHandler(uint64_t frame) override;
  Memento Remember() const override;
  void Recall(const Memento& memento) override;

  Wall wall() const;

 private:
  Task& task_;
  const bool one_clock_;
  bool shares_memory_ = false;
  // The sections that handlers have interrupted, by frame.
  std::vector<std::pair<uint64_t, ClockSet>> interrupted_;
};

// For a fiber: waits until `done`, which can only change with `clock`.
void AwaitClock(SyncClock& clock, const std::function<bool()>& done);

}  // namespace mvx

#endif  // MVX_MONITOR_PARALLEL_THREAD_H_
