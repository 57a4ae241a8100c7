// What the agents for system calls, parallel threads (sync/) and shared memory (shm/) have in
// common. They run inside variants, in the middle of arbitrary code, so all code in agents/runtime/
// and every header that it includes ("freestanding") keeps these rules:
//
//  - Use no libc, no writable globals, no relocations and no thread-local storage. A thread's state
//    is its Slot, behind the GS base. agent.ld fails the link otherwise.
//  - Leave the vector registers as they are, and run on the slot's stack, not the program's.
//  - Touch the program's memory through CopyOrFault or shm/touch.S. The monitor recognises faults
//    there by their address, and makes the function return an error. Only the sync agent goes
//    directly to a variable, which it needs to change atomically.
//  - Make system calls only through the functions of entry.S, which the monitor also knows.
//  - Expect no signal handler to run meanwhile: the monitor defers signals until the agent is left.
//  - The call and shared-memory agents are only optimisations. Until they publish a record, they
//    may leave any work to the monitor. The sync agent has no such fallback, and waits instead.

#ifndef MVX_AGENTS_RUNTIME_AGENT_H_
#define MVX_AGENTS_RUNTIME_AGENT_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "agents/abi/proof.h"
#include "agents/abi/shared.h"
#include "agents/abi/turn.h"
#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// Defined in entry.S.
extern "C" {
// Returns 0 if it has copied everything, and some other number after a fault.
size_t CopyOrFault(void* to, const void* from, size_t size);
// Makes the call, or returns kRestartAlways if the monitor has asked for attention.
int64_t CallUnlessAttention(const Call* call);
int64_t CallNow(const Call* call);
int64_t CallFutex(const Call* call);

// The linker script places it.
__attribute__((visibility("hidden"))) extern const SealedPolicy sealed_policy;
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

// Follower: waits briefly for `test`, in a thread whose turn is near. Yielding the core to the
// threads before it is much cheaper than a sleep, and is a short spin if they have their own cores.
template <typename Test>
bool StepAsideUntil(const Test& test) {
  constexpr int kMaxYields = 32;
  for (int yields = 0; yields < kMaxYields && !test(); ++yields) StepAside();
  return test();
}

// Follower: waits for a record. Returns false if the next event is one for the monitor.
bool AwaitRing(Slot& slot);
// Waits as AwaitRing does, copies the record to `slot.incoming`, and returns its size or else 0.
size_t AwaitRecord(Slot& slot);
inline void Consume(Slot& slot, size_t size) {
  slot.ring.consumed.store(slot.ring.consumed.load(std::memory_order_relaxed) + size,
                           std::memory_order_release);
}
// The same for a record that matches. `own` has the same bytes, if possible of the variant's
// making.
inline void ConsumeWithProof(Slot& slot, const uint8_t* own, size_t size) {
  const uint64_t proof = ProofOf(own, size);
  slot.ring.CopyIn(slot.ring.consumed.load(std::memory_order_relaxed), &proof, sizeof proof);
  Consume(slot, size);
}

// Leader: waits until the ring takes a record of `size` bytes.
void AwaitRingRoom(Slot& slot, size_t size);
// Leader: publishes a record that consists of `head` and then `tail`, once the ring has room.
inline void PublishWhenRoom(Slot& slot, bool is_sync_record, const void* head, size_t head_size,
                            const void* tail = nullptr, size_t tail_size = 0) {
  Ring& ring = slot.ring;
  const uint64_t position = ring.written.load(std::memory_order_relaxed);
  const uint64_t end = position + head_size + tail_size;
  const bool crowded =
      end - ring.consumed.load(std::memory_order_acquire) > slot.policy.ring_limit / 2;
  if (crowded) AwaitRingRoom(slot, head_size + tail_size);
  ring.CopyIn(position, head, head_size);
  if (tail_size != 0) ring.CopyIn(position + head_size, tail, tail_size);
  ring.written.store(end, std::memory_order_release);
  if (RunOf(slot).NeedsBell(is_sync_record, crowded)) RingBell(RunOf(slot));
}

// sync/calls.cc has the sync agent's part in the calls of a thread that is `ordered`.
//
// Ticks the call clock before the call's entry. A follower repeats whatever the leader did there.
void BeforeEntry(Slot& slot);
// Lets go of the thread's clocks, after the entry of a call that yields.
void AfterEntry(Slot& slot);
// Takes the clocks back after the call's result, unless the thread goes on to the monitor.
void AfterResult(Slot& slot);

// Each returns true if the call is complete, with its result in `slot.handoff.result`. Otherwise
// the thread goes on to the program's own `syscall` instruction, and `slot.handoff` tells the
// monitor more.
bool Lead(Slot& slot, const Syscall& row, const Call& call);
bool Follow(Slot& slot, const Syscall& row, const Call& call);
// If this declines, nothing has happened and the two above may still take the call.
bool ReadClock(Slot& slot, const Call& call);
// local.cc has these.
bool LeadLocally(Slot& slot, const Syscall& row, const Call& call);
bool ReadCounter(Slot& slot, const Call& call);
// Follower: makes the call with its own outputs and `result`. Of the leader's it takes only the
// address of a mapping.
bool RepeatLocalCall(Slot& slot, const Syscall& row, const Call& call, std::span<const Region> plan,
                     int64_t& result);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_AGENT_H_
