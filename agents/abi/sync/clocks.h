// Taking and passing clocks, for agents and monitors alike. Freestanding.
//
// The agents and monitors of leader and follower each supply a `Side`, which waits and logs:
//
//   void Acquire(Tier tier, ClockNumber clock, uint8_t tag);   A follower ignores `clock`.
//   void Observe(ClockNumber clock, uint8_t tag);              Waits for its time, and no more.

#ifndef MVX_AGENTS_ABI_SYNC_CLOCKS_H_
#define MVX_AGENTS_ABI_SYNC_CLOCKS_H_

#include <linux/futex.h>

#include <climits>
#include <cstdint>

#include "agents/abi/shared.h"
#include "agents/abi/sync/lanes.h"
#include "agents/abi/sync/protocol.h"
#include "agents/abi/turn.h"

namespace mvx {

inline constexpr ClockNumber kProcessClock = 1;
inline constexpr ClockNumber kCallClock = 2;

// The clocks of one turn group, as one thread uses them.
class Wall {
 public:
  Wall(SyncState& state, TurnPage& turn, RunPage& run, bool leads)
      : state_(state), turn_(turn), run_(run), leads_(leads) {}

  SyncState& state() const { return state_; }
  SyncClock& operator[](ClockNumber number) const { return turn_.clocks[number]; }
  Tier Collapse(Tier tier) const { return state_.one_clock ? kProcessTier : tier; }
  ClockNumber call_clock() const { return state_.one_clock ? kProcessClock : kCallClock; }

  // The low half of the clock's word, which only the kernel may read this way.
  static std::atomic<uint32_t>& FutexOf(SyncClock& clock) {
    void* low_half = &clock.word;
    return *static_cast<std::atomic<uint32_t>*>(low_half);
  }
  static uint32_t TimeOf(const SyncClock& clock) {
    return static_cast<uint32_t>(clock.word.load(std::memory_order_acquire)) & ~SyncClock::kLocked;
  }
  static bool Reached(const SyncClock& clock, uint32_t time) {
    return static_cast<int32_t>(TimeOf(clock) - time) >= 0;
  }

  // Leader: takes the clock if it is free.
  bool TryLock(Tier tier, ClockNumber number) const {
    state_.held.of[tier] = number;
    SyncClock& clock = (*this)[number];
    uint64_t free = TimeOf(clock);
    state_.times[tier] = static_cast<uint32_t>(free);
    return clock.word.compare_exchange_strong(
        free, free | SyncClock::kLocked | uint64_t{state_.holder} << 32);
  }

  // Follower: takes the record's clock, whose time has come.
  void Hold(Tier tier, const SyncRecord& record) const {
    state_.held.of[tier] = record.clock();
    state_.times[tier] = record.time;
  }

  static void Set(SyncClock& clock, uint32_t time, RunPage& run, bool leads) {
    const uint32_t lanes = leads ? FUTEX_BITSET_MATCH_ANY : Lanes::WokenAt(time);
    const auto has_sleepers = [&] {
      return (clock.sleepers.load(std::memory_order_relaxed) & lanes) != 0;
    };
    // Clear the bits before the store: a thread that has seen the new time may set the same bit.
    const bool had_sleepers = has_sleepers();
    if (had_sleepers) [[unlikely]]
      clock.sleepers.fetch_and(~lanes);
    // The leader saves the fence. Its sleepers look again now and then, should they be missed.
    if (leads) {
      clock.word.store(time, std::memory_order_release);
    } else {
      clock.word.store(time);
    }
    if (had_sleepers || has_sleepers()) [[unlikely]]
      SharedFutex(FutexOf(clock), FUTEX_WAKE_BITSET, INT_MAX, lanes);
    if (clock.monitor_waits.load(std::memory_order_relaxed) != 0) [[unlikely]]
      RingBell(run);
  }

  void Release(Tier tier, uint32_t step = SyncClock::kTick) const {
    if (state_.held.of[tier] == 0) return;
    Set((*this)[state_.held.of[tier]], state_.times[tier] + step, run_, leads_);
    state_.held.of[tier] = 0;
  }

  void ReleaseFrom(Tier first) const {
    for (int tier = kObjectTier; tier >= first; --tier) Release(static_cast<Tier>(tier));
  }

  // Threads also learn of each other's work through the kernel, as when one sends a pointer down a
  // pipe. So each call ticks a clock before it runs, and looks at that clock afterwards.
  // Returns false if the thread holds that clock anyway.
  template <typename Side>
  bool AnnounceCall(Side& side) const {
    const Tier tier = Collapse(kBriefTier);
    if (state_.held.of[tier] != 0) return false;
    side.Acquire(tier, call_clock(), SyncRecord::Tag(SyncOp::kCall));
    Release(tier);
    return true;
  }

  // Runs once a call's entry is published or verified. A call that may block lets go of all clocks.
  void BeginCall(bool may_block) const {
    if (may_block) ReleaseFrom(kProcessTier);
    state_.after_call = true;
  }

  // Takes whatever the thread lacks to run the program's code. A wait in here can be begun again.
  template <typename Side>
  void Regain(Side& side, uint64_t subject = 0) const {
    if (!state_.ordered) return;
    if (state_.after_call) [[unlikely]] {
      side.Observe(call_clock(), SyncRecord::Tag(SyncOp::kAfterCall));
      state_.after_call = false;
    }
    for (int tier = kProcessTier; tier < kBriefTier; ++tier) {
      if (state_.wanted.of[tier] == 0 || state_.held.of[tier] != 0) continue;
      side.Acquire(static_cast<Tier>(tier), state_.wanted.of[tier],
                   SyncRecord::Tag(SyncOp::kSection, subject));
    }
  }

 private:
  SyncState& state_;
  TurnPage& turn_;
  RunPage& run_;
  bool leads_;
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SYNC_CLOCKS_H_
