// The clocks that order parallel threads, and what each thread knows of them. Freestanding.

#ifndef MVX_AGENTS_ABI_SYNC_STATE_H_
#define MVX_AGENTS_ABI_SYNC_STATE_H_

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace mvx {

// 0 is no clock. Every value names an element of the wall, so none needs a check.
using ClockNumber = uint16_t;

// On the leader, a clock is a lock that counts its holders. A follower's thread holds a clock when
// the leader's count has come, and lets go by advancing it.
struct alignas(64) SyncClock {
  static constexpr uint32_t kLocked = 1;
  static constexpr uint32_t kTick = 2;

  // The low half is a futex: the time, in steps of kTick, and kLocked. The high half is the holder.
  std::atomic<uint64_t> word;
  // The futex bits on which agents sleep, and how many threads the monitor waits for.
  std::atomic<uint32_t> sleepers;
  std::atomic<uint32_t> monitor_waits;
  // Under partial-order: the variable that has this clock to itself.
  std::atomic<uint64_t> variable;
};

inline constexpr size_t kClocks = size_t{1} << 16;

// A thread holds at most one clock of each tier, and takes them in this order, so none deadlock.
enum Tier : uint8_t {
  kProcessTier,    // One clock, for the allocator and for the birth and death of threads.
  kConditionTier,  // Condition variables.
  kObjectTier,     // All other objects of libc's.
  kBriefTier,      // One instruction, or the start of one call. Nothing is taken under it.
  kTiers,
};

struct alignas(8) ClockSet {
  ClockNumber of[kTiers];

  bool empty() const { return std::bit_cast<uint64_t>(*this) == 0; }
};

// The sync agent's part of a thread's Slot.
struct SyncState {
  // An ordered instruction runs on this copy of its operand.
  alignas(16) uint64_t cell[2];
  // The agent's entries, and the vDSO's wrapper of functions.
  uint64_t enter;
  uint64_t leave;
  uint64_t access;
  uint64_t wrapper;
  // Holds the program's rcx on the way into the agent, and the address to resume at on the way out.
  uint64_t spare;
  // The routine that the program gave pthread_once.
  uint64_t routine;
  // The last AccessSite, for backtraces.
  uint64_t site;

  // The clocks of the section that the thread is in. A follower knows only which tiers have one.
  ClockSet wanted;
  // The clocks that the thread holds. The leader notes one before locking it, in case of a kill.
  ClockSet held;
  uint32_t times[kTiers];
  ClockSet before_stretch;

  // The thread shares memory with another, or has. Until then nothing is ordered.
  bool ordered;
  // A call has returned, and the thread has yet to wait for what may have led to its result.
  bool after_call;
  // All operations take the same clock.
  bool one_clock;
  bool clock_per_variable;
  // Follower: the agent waits for another thread.
  std::atomic<bool> waits;

  // Leader: the thread's name in a clock's word, the bits of an address that choose a clock, and
  // how often in a row the thread has found memory unchanged.
  uint32_t holder;
  uint64_t address_mask;
  // For the vDSO's short cut: how far the ring may be filled without a look at the monitor, and
  // where the wall and the ring lie from the GS base.
  uint64_t short_cut_end;
  uint64_t wall;
  uint64_t ring;
  uint64_t polled;
  uint32_t polls;
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SYNC_STATE_H_
