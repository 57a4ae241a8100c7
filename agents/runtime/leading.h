// What the parts of the leader's agent have in common: its own calls, its hints and its ring.

#ifndef MVX_AGENTS_RUNTIME_LEADING_H_
#define MVX_AGENTS_RUNTIME_LEADING_H_

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>

#include "agents/runtime/agent.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"

namespace mvx {

inline constexpr auto kRelaxed = std::memory_order_relaxed;

inline const Permits& OwnPermits() {
  return *reinterpret_cast<const Permits*>(sealed_policy.permits);
}

inline void AddSecret(const Syscall& row, Call& call) {
  uint64_t& carrier = call.args[SecretArg(row)];
  carrier = static_cast<uint32_t>(carrier) | uint64_t{sealed_policy.secret} << 32;
}

// A call of the agent's own. It must be one that the policy relaxes.
inline int64_t OwnCall(Call call) {
  AddSecret(*FindRow(call), call);
  return CallNow(&call);
}

// The same, even if a monitor that wants the thread turns it away from the call.
inline int64_t InsistOn(const Call& call) {
  int64_t result = 0;
  while ((result = OwnCall(call)) == kRestartAlways) continue;
  return result;
}

// The flags of a descriptor's hint. The agent looks at a file that it has just opened itself.
uint16_t HintOf(Slot& slot, uint32_t fd);

inline uint64_t Unread(const Slot& slot) {
  return slot.ring.written.load(kRelaxed) - slot.ring.consumed.load(std::memory_order_acquire);
}
inline bool HasRoom(const Slot& slot, uint64_t size) {
  return Unread(slot) + size <= slot.policy.ring_limit;
}

// Whether it may publish `room` bytes of records that only followers with local calls take.
inline bool MayLeadLocally(Slot& slot, size_t room) {
  if (!OwnPermits().takes_local_calls || !slot.policy.uses_hints || !HasRoom(slot, room))
    return false;
  // The monitor ends a long turn.
  return !OthersWait(TurnOf(slot)) || ++slot.turn.calls < kCallsPerTurn;
}

// Answers a call that reads a clock without entering the kernel, if the call is that simple.
bool AskKernelClock(const Slot& slot, const Call& call, timespec& time);

// Where to put together a record of at most `size` bytes: in its place in the ring, unless it would
// wrap around there.
inline uint8_t* RoomFor(Slot& slot, size_t size) {
  const size_t offset = slot.ring.written.load(kRelaxed) % Ring::kCapacity;
  return offset + size <= Ring::kCapacity ? slot.ring.bytes + offset : slot.record;
}

[[gnu::always_inline]] inline void Publish(Slot& slot, const uint8_t* record, size_t size,
                                           bool may_have_rested = false) {
  const uint64_t position = slot.ring.written.load(kRelaxed);
  if (record != slot.ring.bytes + position % Ring::kCapacity)
    slot.ring.CopyIn(position, record, size);
  slot.ring.written.store(position + size, std::memory_order_release);
  if (may_have_rested) {
    const uint32_t bit = slot.policy.ring_bit % RunPage::kRingBits;
    RunOf(slot).woken_rings[bit / 64].fetch_or(uint64_t{1} << bit % 64);
  }
  const uint64_t unread = Unread(slot);
  const uint32_t early_size = RunOf(slot).early_size.load(kRelaxed);
  const bool crowded =
      unread > slot.policy.ring_limit / 2 || (early_size != 0 && unread > early_size);
  if (RunOf(slot).NeedsBell(false, crowded)) RingBell(RunOf(slot));
}

template <typename Record>
void PublishShort(Slot& slot, const Record& record) {
  uint8_t* room = RoomFor(slot, sizeof record);
  Store(room, record);
  Publish(slot, room, sizeof record);
}

// Takes credit for a call that is to wait in the queue of its descriptor, which is the thread's to
// add to, and does what else the call would do to the program. Returns the call's result. If that
// is negative the queue does not take the call, and nothing has changed.
int64_t TakeIntoQueue(Slot& slot, const Syscall& row, const Call& call,
                      std::span<const Region> plan);

// Whether WriteToFile is likely to take a send that is not held, on a descriptor that has a hint.
bool MayWriteToFile(const Slot& slot, const Syscall& row, const Call& call, uint16_t hint);
// Makes such a send, whose entry is published, and leaves `spare` bytes of room in the ring.
// `real` is the call as the kernel would get it. Returns kRestartAlways if the monitor has to.
int64_t WriteToFile(Slot& slot, const Syscall& row, Call real, std::span<const Region> plan,
                    size_t spare);

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_LEADING_H_
