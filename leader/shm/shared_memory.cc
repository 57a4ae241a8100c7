#include "leader/shm/shared_memory.h"

#include <linux/futex.h>

#include <utility>

#include "leader/shm/held_writes.h"
#include "leader/shm/mappings.h"
#include "leader/shm/memory.h"
#include "leader/shm/registry.h"
#include "monitor/shm/fault.h"

namespace mvx {

namespace {

class LeaderSegments : public LeaderSharedMemory {
 public:
  explicit LeaderSegments(SegmentSetup setup) : setup_(std::move(setup)) {}

  absl::Status Start() override { return registry_.OpenProfile(); }
  void ConfigureSlot(Slot& slot) const override {
    slot.shm.holds_writes = setup_.holds_writes();
    slot.shm.pointers = setup_.pointers;
  }
  bool TakeRecord(LeaderTask& task, std::string_view record) override {
    return held_writes_.Take(task.id(), record);
  }
  void ReleaseWrites() override { held_writes_.Release(); }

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
  const SegmentSetup setup_;
  SegmentRegistry registry_{setup_};
  HeldWrites held_writes_{setup_};
};

}  // namespace

std::unique_ptr<LeaderSharedMemory> MakeLeaderSharedMemory(SegmentSetup setup) {
  return std::make_unique<LeaderSegments>(std::move(setup));
}

}  // namespace mvx
