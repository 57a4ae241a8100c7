// The syscall agent runs inside variants, in the middle of arbitrary code. Its rules:
//
//  - It is only an optimisation. Until it publishes a record it may leave any call to the monitor.
//  - It has no libc, no writable globals, no relocations and no thread-local storage but its slot.
//  - It leaves the vector registers as they are, and uses its own stack.
//  - It touches the program's memory through CopyOrFault alone.
//  - No signal handler runs while it does.

#ifndef MVX_AGENTS_RUNTIME_AGENT_H_
#define MVX_AGENTS_RUNTIME_AGENT_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "agents/abi/shared.h"
#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// Defined in entry.S.
extern "C" {
// Returns the number of bytes that a fault kept it from copying, or more.
size_t CopyOrFault(void* to, const void* from, size_t size);
// Returns kRestartAlways instead if the slot asks for attention.
int64_t CallUnlessAttention(const Call* call);
int64_t CallNow(const Call* call);
int64_t CallFutex(const Call* call);
}

// The marshaller's access to the thread's own memory.
class LocalAccess {
 public:
  explicit LocalAccess(Slot& slot) : arena_(slot.arena) {}

  static size_t Read(uint64_t address, void* to, size_t size) {
    return CopyOrFault(to, reinterpret_cast<const void*>(address), size) == 0 ? size : 0;
  }
  static bool Write(uint64_t address, const void* from, size_t size) {
    return CopyOrFault(reinterpret_cast<void*>(address), from, size) == 0;
  }
  uint8_t* Allocate(size_t size) {
    if (size > kMaxAgentRecord - used_) return nullptr;
    uint8_t* allocated = arena_ + used_;
    used_ += (size + 15) & ~size_t{15};
    return allocated;
  }
  Region* AddRegion() { return count_ < kMaxRegions ? regions().data() + count_++ : nullptr; }
  std::span<Region> regions() { return {reinterpret_cast<Region*>(storage_), count_}; }

 private:
  static constexpr size_t kMaxRegions = 96;

  uint8_t* arena_;
  size_t used_ = 0;
  size_t count_ = 0;
  alignas(Region) uint8_t storage_[kMaxRegions * sizeof(Region)];
};

inline bool SuitsAgent(const PlanSummary& plan) {
  return !plan.overflowed && !plan.faulty && plan.entry_size <= kMaxAgentRecord &&
         plan.result_size <= kMaxAgentRecord;
}

inline RunPage& RunOf(const Slot& slot) { return *reinterpret_cast<RunPage*>(slot.setup.run_page); }
inline TurnPage& TurnOf(const Slot& slot) {
  return *reinterpret_cast<TurnPage*>(slot.setup.turn_page);
}
inline ProcessPage& ProcessOf(const Slot& slot) {
  return *reinterpret_cast<ProcessPage*>(slot.setup.process_page);
}

// Lets other threads have the processor.
void StepAside();

// Follower: for a thread that is next, or nearly. Yielding the core to those before it is much
// cheaper than a sleep and its wake-up, and if they have cores of their own it is a short spin.
template <typename Test>
bool StepAsideUntil(const Test& test) {
  constexpr int kMaxYields = 32;
  for (int yields = 0; yields < kMaxYields && !test(); ++yields) StepAside();
  return test();
}

// Follower: waits for a record. Returns false if the next event is one for the monitor.
bool AwaitRing(Slot& slot);
// The same. It copies the record to `slot.incoming`, and returns its size or else 0.
size_t AwaitRecord(Slot& slot);
void Consume(Slot& slot, size_t size);
// Leader: waits until the ring takes a record of `size` bytes.
void AwaitRingRoom(Slot& slot, size_t size);

// Each returns true if the call is complete, with its result in `slot.handoff.result`. Otherwise
// the thread goes on to the program's own `syscall` instruction, and `slot.handoff` tells the
// monitor more.
bool Lead(Slot& slot, const Syscall& row, const Call& call);
bool Follow(Slot& slot, const Syscall& row, const Call& call);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_AGENT_H_
