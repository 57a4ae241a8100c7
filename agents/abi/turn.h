// Taking turns and waking the monitor, for agents and monitors alike. Freestanding.

#ifndef MVX_AGENTS_ABI_TURN_H_
#define MVX_AGENTS_ABI_TURN_H_

#include <linux/futex.h>

#include <atomic>
#include <climits>
#include <cstdint>

#include "agents/abi/shared.h"
#include "proto/record.h"

namespace mvx {

// Waits or wakes on a futex in shared memory, by bits. The agent and the monitors each define this.
void SharedFutex(std::atomic<uint32_t>& word, int operation, uint32_t value, uint32_t bits);

inline void RingBell(RunPage& run) {
  run.bell.fetch_add(1);
  if (run.monitor_state.exchange(RunPage::kAwake) != RunPage::kAwake) {
    SharedFutex(run.bell, FUTEX_WAKE_BITSET, 1, FUTEX_BITSET_MATCH_ANY);
  }
}

// A thread that never blocks lets waiting ones run after this many calls.
inline constexpr uint32_t kCallsPerTurn = 256;

// One turn in 64 ends after one to four calls. A loop would otherwise always lose its turn at the
// same call, and a thread that polls for a state in between would never see it.
inline uint32_t CallsChargedAtStart(uint32_t ticket) {
  const uint32_t dice = ticket * 0x9e37'79b1U >> 24;
  return dice < 4 ? kCallsPerTurn - 1 - dice : 0;
}

// The rule for the turn around a call, for agents and monitors on both sides. A call whose entry
// says kYields runs without the turn. Its thread gives the turn up after the entry, and has it
// again, with the ticket that the result names, before any output reaches its memory. In the
// parallel modes an agent never has the turn, so there the rule holds only for calls that a monitor
// has published.
constexpr bool RunsWithoutTurn(uint8_t entry_flags, bool by_agent, bool parallel) {
  return (entry_flags & RecordHeader::kYields) && !(by_agent && parallel);
}

inline bool OthersWait(const TurnPage& turn) {
  return turn.next.load(std::memory_order_relaxed) - turn.serving.load(std::memory_order_relaxed) >
         1;
}

inline uint32_t TakeTicket(TurnPage& turn, Slot& slot) {
  slot.turn.claim.store(TurnClaim::kClaiming, std::memory_order_relaxed);
  const uint32_t ticket = turn.next.fetch_add(1);
  slot.turn.claim.store(ticket, std::memory_order_release);
  slot.turn.calls = CallsChargedAtStart(ticket);
  return ticket;
}

// Tells apart the tickets of one lane.
inline uint32_t FutexBitOf(uint32_t ticket) {
  return uint32_t{1} << (ticket / TurnPage::kLanes % 32);
}

// Only agents call this, since a monitor must not sleep.
inline void SleepUntilTurn(TurnPage& turn, uint32_t ticket) {
  if (turn.serving.load(std::memory_order_acquire) == ticket) return;
  TurnPage::Lane& lane = turn.LaneOf(ticket);
  lane.sleepers.fetch_add(1);
  for (uint32_t wakeups = lane.wakeups.load(); turn.serving.load() != ticket;
       wakeups = lane.wakeups.load()) {
    SharedFutex(lane.wakeups, FUTEX_WAIT_BITSET, wakeups, FutexBitOf(ticket));
  }
  lane.sleepers.fetch_sub(1);
}

inline void WakeHolder(TurnPage& turn, RunPage& run, uint32_t ticket) {
  TurnPage::Lane& lane = turn.LaneOf(ticket);
  if (lane.sleepers.load() != 0) {
    lane.wakeups.fetch_add(1);
    SharedFutex(lane.wakeups, FUTEX_WAKE_BITSET, INT_MAX, FutexBitOf(ticket));
  }
  if (lane.monitor_waits.load() != 0) RingBell(run);
}

inline void PassTurn(TurnPage& turn, RunPage& run) {
  WakeHolder(turn, run, turn.serving.fetch_add(1) + 1);
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_TURN_H_
