// The guards of C++'s function-local statics.
//
// Compiled code tests a guard with a plain load, and calls the library only if it finds it unset.
// So variants disagree on who makes that call. Only the thread that gets to initialise is recorded;
// all others just wait until it is done.

#include <atomic>

#include "agents/runtime/sync/sides.h"

namespace mvx {

namespace {

struct Guard {
  std::atomic<uint8_t> done;
  std::atomic<uint8_t> pending;
};

// After this many naps, the initialiser is probably waiting for a clock that this thread holds.
constexpr uint32_t kNapsBeforeYield = 200;

uint32_t GuardName(const Slot& slot, const Guard& guard) {
  return static_cast<uint32_t>(NameOf(slot, reinterpret_cast<uint64_t>(&guard)));
}
uint8_t TagOf(uint32_t name) { return SyncRecord::Tag(SyncOp::kInitialise, name); }

// Takes the guard unless it is done or taken.
bool Claim(Guard& guard) {
  if (guard.done.load() != 0 || guard.pending.exchange(1) != 0) return false;
  if (guard.done.load() == 0) return true;
  guard.pending.store(0);
  return false;
}

bool LeadGuard(const LeadingSide& side, Guard& guard) {
  for (uint32_t round = 0; !Claim(guard); ++round) {
    if (guard.done.load() != 0) return false;
    if (round >= kNapsBeforeYield) side.Yield();
    Nap(side.slot(), round);
  }
  // Log the address too, to tell this guard from another that the thread comes to later.
  const Value address = {GuardName(side.slot(), guard)};
  side.Log(SyncRecord::Make(TagOf(address.low), 0, 0, sizeof address.low), &address);
  return true;
}

bool FollowGuard(const FollowingSide& side, Guard& guard) {
  std::atomic<bool>& waits = side.slot().sync.waits;
  const uint32_t name = GuardName(side.slot(), guard);
  bool claimed = false;
  for (uint32_t round = 0; !claimed && guard.done.load() == 0; ++round) {
    const SyncRecord record = side.HasRecord() ? side.Peek() : SyncRecord();
    if (side.FollowYield(record)) continue;
    // After an exception the guard has a second initialiser, which waits for the first to give up.
    claimed = record.Is(TagOf(name)) && side.ValueOf(record).low == name && Claim(guard);
    if (claimed) {
      side.Consume(record);
    } else {
      waits.store(true, std::memory_order_relaxed);
      Nap(side.slot(), round);
    }
  }
  waits.store(false, std::memory_order_relaxed);
  return claimed;
}

// Releases or aborts a guard under the guard's clock, since mvx-cc orders the load that tests a
// guard.
template <typename Side>
void Settle(const Side& side, Guard& guard, bool done) {
  const Wall& wall = side.wall();
  const auto address = reinterpret_cast<uint64_t>(&guard);
  const Tier tier = wall.Collapse(kBriefTier);
  const bool takes_clock = wall.state().ordered && wall.state().held.of[tier] == 0;
  if (takes_clock)
    side.Acquire(tier, side.ClockFor(kBriefTier, address),
                 SyncRecord::Tag(SyncOp::kSection, GuardName(side.slot(), guard)));
  if (done) guard.done.store(1);
  guard.pending.store(0);
  if (takes_clock) wall.Release(tier);
}

}  // namespace

uint64_t UseGuard(Slot& slot, SectionKind kind, uint64_t address) {
  Guard& guard = *reinterpret_cast<Guard*>(address);
  if (kind == SectionKind::kGuard) {
    if (!slot.sync.ordered) return Claim(guard);
    return sealed_policy.leads ? LeadGuard(LeadingSide(slot), guard)
                               : FollowGuard(FollowingSide(slot), guard);
  }
  const bool done = kind == SectionKind::kGuardRelease;
  sealed_policy.leads ? Settle(LeadingSide(slot), guard, done)
                      : Settle(FollowingSide(slot), guard, done);
  return 0;
}

}  // namespace mvx
