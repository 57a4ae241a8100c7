#include "leader/shm/shared_memory.h"

#include <linux/futex.h>

#include <deque>
#include <utility>

#include "agents/abi/turn.h"
#include "leader/shm/mappings.h"
#include "leader/shm/memory.h"
#include "leader/shm/registry.h"
#include "monitor/shm/fault.h"
#include "proto/access.h"

namespace mvx {

namespace {

class LeaderSegments : public LeaderSharedMemory {
 public:
  explicit LeaderSegments(SegmentSetup setup) : setup_(std::move(setup)) {}

  absl::Status Start() override { return registry_.OpenProfile(); }
  void ConfigureSlot(Slot& slot) const override { slot.shm.pointers = setup_.pointers; }

  bool TakeRecord(LeaderTask& task, std::string_view record) override {
    if (!IsAccessRecord(record.data(), record.size())) return false;
    const uint8_t marks = Load<AccessHeader>(record.data()).marks;
    if (marks & AccessHeader::kAnnounced) {
      // A thread waits for one at a time.
      std::erase_if(writes_, [&](const Write& write) { return write.thread == task.id(); });
      writes_.push_back({task.id()});
    } else if (!(marks & AccessHeader::kContinued)) {
      setup_.ledger.CountAgentAccess();
    }
    return true;
  }

  void ReleaseWrites() override {
    constexpr uint64_t kCovering = UINT64_MAX;
    while (!writes_.empty() && writes_.front().batch != 0 &&
           writes_.front().batch <= setup_.lockstep.released()) {
      if (const Task* task = setup_.monitor.Find(writes_.front().thread);
          task != nullptr && task->has_space()) {
        task->slot().shm.released = 1;
        SharedFutex(task->slot().shm.released, FUTEX_WAKE, 1, 0);
      }
      setup_.ledger.NoteAgentsWait("write to shared memory", writes_.front().began);
      writes_.pop_front();
    }
    if (writes_.empty() || writes_.back().batch != 0) return;
    // A write waits for all that any thread published before it, and that takes a second pass.
    for (Write& write : writes_) {
      if (write.batch == 0) write.batch = kCovering;
    }
    const uint64_t batch = setup_.lockstep.Demand();
    for (Write& write : writes_) {
      if (write.batch == kCovering) write.batch = batch;
    }
    if (writes_.back().batch == 0) setup_.monitor.bell().Ring();
  }

  std::optional<int64_t> TryMemoryCall(LeaderTask& task, const MemoryCall& call,
                                       wire::Result& result) override {
    return TrySegmentCall(task, registry_, call, result);
  }
  void AfterMemoryCall(LeaderTask& task, const MemoryCall& call, uint64_t value,
                       wire::Result& result) override {
    LeaderSegmentMemory memory(task, registry_);
    UpdateSegments(memory, call, value, result);
  }

  std::unique_ptr<SegmentBuffers> BuffersOf(LeaderTask& task) override {
    return std::make_unique<LeaderSegmentMemory>(task, registry_);
  }
  bool Holds(LeaderTask& task, RemoteCall& call) override {
    return setup_.holds_writes() && LeaderSegmentMemory(task, registry_).IsChangedBy(call);
  }
  bool NeedsRealMemory(const RemoteCall& call) const override {
    const MemoryCall decoded(call.row(), call.call());
    return decoded.use == MemoryUse::kFutex && decoded.command == FUTEX_WAKE_OP;
  }
  int64_t Execute(LeaderTask& task, const Call& call) override {
    return LeaderSegmentMemory(task, registry_).Execute(MemoryCall(call));
  }

  SegmentFault OnFault(LeaderTask& task, siginfo_t& info) override {
    LeaderSegmentMemory memory(task, registry_);
    return HandleSegmentFault(memory, info);
  }

 private:
  // An agent's write to an external segment that waits for the followers.
  struct Write {
    ThreadId thread;
    // The batch that has to be verified; 0 until that is known.
    uint64_t batch = 0;
    Clock::time_point began = Clock::now();
  };

  const SegmentSetup setup_;
  SegmentRegistry registry_{setup_};
  std::deque<Write> writes_;
};

}  // namespace

std::unique_ptr<LeaderSharedMemory> MakeLeaderSharedMemory(SegmentSetup setup) {
  return std::make_unique<LeaderSegments>(std::move(setup));
}

}  // namespace mvx
