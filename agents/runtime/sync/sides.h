// How the sync agent waits and reaches its ring, on the leader and on a follower.

#ifndef MVX_AGENTS_RUNTIME_SYNC_SIDES_H_
#define MVX_AGENTS_RUNTIME_SYNC_SIDES_H_

#include <cstddef>
#include <cstdint>

#include "agents/abi/sync/clocks.h"
#include "agents/runtime/agent.h"

namespace mvx {

// An operand of up to 16 bytes, padded with zeros.
struct Value {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Value&) const = default;
};

// Traps, so that the follower's monitor reports a divergence. Defined in entry.S.
extern "C" [[noreturn]] void OutOfStep();

inline Wall WallOf(Slot& slot, bool leads) { return {slot.sync, TurnOf(slot), RunOf(slot), leads}; }

// The address by which records name a variable.
inline uint64_t NameOf(const Slot& slot, uint64_t address) {
  return OnWire(slot.setup.layout.ToLeader(address));
}

// Negative if the byte cannot be read.
inline int LoadByte(uint64_t address) {
  uint8_t byte = 0;
  return LocalAccess::Read(address, &byte, 1) == 1 ? byte : -1;
}

// Sleeps while polling for a change that nobody announces. Naps grow with `round`, up to 1 ms.
void Nap(Slot& slot, uint32_t round);

// Does the work of __cxa_guard_acquire, __cxa_guard_release or __cxa_guard_abort.
uint64_t UseGuard(Slot& slot, SectionKind kind, uint64_t address);

class LeadingSide {
 public:
  static constexpr bool kLeads = true;

  explicit LeadingSide(Slot& slot) : slot_(slot), wall_(WallOf(slot, kLeads)) {}

  Slot& slot() const { return slot_; }
  const Wall& wall() const { return wall_; }

  // Whether the monitor has to see the thread before its next operation.
  bool AtCheckpoint() const { return slot_.attention.load(std::memory_order_relaxed) != 0; }

  ClockNumber ClockFor(Tier tier, uint64_t address) const {
    const SyncState& state = slot_.sync;
    if (state.one_clock) return kProcessClock;
    // The widest atomic instruction covers 16 bytes.
    const uint64_t variable = (address & state.address_mask) >> (tier == kBriefTier ? 4 : 2);
    const auto home = static_cast<ClockNumber>(
        tier << kTierBits | variable * 0x9e37'79b9'7f4a'7c15 >> (64 - kTierBits));
    return state.clock_per_variable ? OwnClock(TurnOf(slot_), home, variable + 1) : home;
  }

  void Lock(Tier tier, ClockNumber clock) const {
    if (!wall_.TryLock(tier, clock)) [[unlikely]]
      LockSlowly(slot_, tier, clock);
  }
  void Acquire(Tier tier, ClockNumber clock, uint8_t tag) const {
    Lock(tier, clock);
    Log(SyncRecord::Make(tag, clock, slot_.sync.times[tier]));
  }
  void Observe(ClockNumber clock, uint8_t tag) const {
    Log(SyncRecord::Make(tag, clock, Wall::TimeOf(wall_[clock])));
  }

  void Log(const SyncRecord& record, const Value* value = nullptr) const {
    Ring& ring = slot_.ring;
    const uint64_t position = ring.written.load(std::memory_order_relaxed);
    const uint64_t end = position + record.header.size;
    const uint64_t unread = end - ring.consumed.load(std::memory_order_acquire);
    const size_t offset = position % Ring::kCapacity;
    if (unread > slot_.policy.ring_limit / 2 ||
        offset > Ring::kCapacity - sizeof record - sizeof *value ||
        RunOf(slot_).monitor_state.load(std::memory_order_relaxed) == RunPage::kAsleep)
        [[unlikely]] {
      return LogSlowly(slot_, record, value);
    }
    // Store member by member: a copy of the whole would wait for the stores that just built it.
    uint8_t* out = ring.bytes + offset;
    Store(out + offsetof(RecordHeader, size), record.header.size);
    Store(out + offsetof(RecordHeader, number), record.header.number);
    Store(out + offsetof(RecordHeader, flags), record.header.flags);
    Store(out + offsetof(RecordHeader, arg_count), record.header.arg_count);
    Store(out + offsetof(SyncRecord, time), record.time);
    if (value != nullptr) Store(out + sizeof record, *value);
    ring.written.store(end, std::memory_order_release);
    // Prefetch: the monitor has read these cache lines, and the next lock would wait for them.
    asm("prefetchw %0" : : "m"(ring.bytes[(offset + 512) % Ring::kCapacity]));
  }

  // Lets threads run that wait for this one's clocks, since this one waits for them.
  void Yield() const;
  // Sleeps until another thread has had the clock, or for a moment.
  void AwaitTick(ClockNumber number) const;

 private:
  static constexpr int kTierBits = 14;
  static_assert(kTiers << kTierBits == kClocks);

  static ClockNumber OwnClock(TurnPage& turn, ClockNumber home, uint64_t variable);
  static void LockSlowly(Slot& slot, Tier tier, ClockNumber number);
  static void LogSlowly(Slot& slot, SyncRecord record, const Value* value);

  Slot& slot_;
  Wall wall_;
};

class FollowingSide {
 public:
  static constexpr bool kLeads = false;

  explicit FollowingSide(Slot& slot) : slot_(slot), wall_(WallOf(slot, kLeads)) {}

  Slot& slot() const { return slot_; }
  const Wall& wall() const { return wall_; }

  bool AtCheckpoint() const { return !HasRecord() && !AwaitRing(slot_); }
  static ClockNumber ClockFor(Tier /*tier*/, uint64_t /*address*/) { return kProcessClock; }

  void Acquire(Tier tier, ClockNumber /*clock*/, uint8_t tag) const { wall_.Hold(tier, Take(tag)); }
  void Observe(ClockNumber /*clock*/, uint8_t tag) const { Take(tag); }

  bool HasRecord() const {
    return slot_.ring.written.load(std::memory_order_acquire) !=
           slot_.ring.consumed.load(std::memory_order_relaxed);
  }
  // The start of the next record, which need not be one of the sync agent's.
  SyncRecord Peek() const {
    if (AtCheckpoint()) [[unlikely]]
      OutOfStep();
    const uint64_t position = slot_.ring.consumed.load(std::memory_order_relaxed);
    if (position % Ring::kCapacity <= Ring::kCapacity - sizeof(SyncRecord)) [[likely]] {
      return Load<SyncRecord>(slot_.ring.bytes + position % Ring::kCapacity);
    }
    SyncRecord record;
    slot_.ring.CopyOut(position, &record, sizeof record);
    return record;
  }
  Value ValueOf(const SyncRecord& record) const;
  void AwaitTime(const SyncRecord& record) const {
    if (!Wall::Reached(wall_[record.clock()], record.time)) [[unlikely]]
      Sleep(slot_, record.clock(), record.time);
  }
  void Consume(const SyncRecord& record) const { mvx::Consume(slot_, record.header.size); }
  // Repeats the leader's yield, if `record` is one.
  bool FollowYield(const SyncRecord& record) const;

 private:
  SyncRecord Take(uint8_t tag) const {
    const SyncRecord record = Peek();
    if (!record.Is(tag) || record.header.size != sizeof record) [[unlikely]]
      OutOfStep();
    AwaitTime(record);
    Consume(record);
    return record;
  }
  static void Sleep(Slot& slot, ClockNumber number, uint32_t time);

  Slot& slot_;
  Wall wall_;
};

}  // namespace mvx

#endif  // MVX_AGENTS_RUNTIME_SYNC_SIDES_H_
