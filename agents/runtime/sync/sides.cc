#include "agents/runtime/sync/sides.h"

#include <sys/syscall.h>

#include <ctime>

namespace mvx {

namespace {

// Spin this often first: a running holder lets go of a clock sooner than a sleep would begin.
constexpr int kSpins = 40;
// A follower's time is near if only another thread or two have yet to lock and unlock.
constexpr uint32_t kNearTicks = 8;
constexpr int64_t kLockPatienceNs = 10'000'000;

void SleepAtMost(std::atomic<uint32_t>& word, uint32_t value, int64_t nanoseconds) {
  const timespec limit = {0, nanoseconds};
  const Call call = {
      SYS_futex,
      {reinterpret_cast<uint64_t>(&word), FUTEX_WAIT, value, reinterpret_cast<uint64_t>(&limit)}};
  CallFutex(&call);
}

}  // namespace

void StepAside() {
  const Call call = {SYS_sched_yield};
  CallFutex(&call);
}

void Nap(Slot& slot, uint32_t round) {
  constexpr uint32_t kYields = 4;
  if (round < kYields) return StepAside();
  SleepAtMost(slot.sleep.wakeups, slot.sleep.wakeups.load(),
              int64_t{round < 50 ? round : 50} * 20'000);
}

// Finds a clock that `variable` has to itself, or else `home`. Clocks are never given back, so a
// variable gets the same answer every time.
ClockNumber LeadingSide::OwnClock(TurnPage& turn, ClockNumber home, uint64_t variable) {
  constexpr ClockNumber kProbes = 16;
  for (ClockNumber probe = 0; probe < kProbes; ++probe) {
    std::atomic<uint64_t>& owner = turn.clocks[home ^ probe].variable;
    uint64_t found = owner.load(std::memory_order_relaxed);
    if ((found == 0 && owner.compare_exchange_strong(found, variable)) || found == variable)
      return home ^ probe;
  }
  return home;
}

void LeadingSide::LockSlowly(Slot& slot, Tier tier, ClockNumber number) {
  const Wall wall = WallOf(slot, kLeads);
  SyncClock& clock = wall[number];
  for (int spins = 0;; ++spins) {
    const auto word = static_cast<uint32_t>(clock.word.load(std::memory_order_relaxed));
    if (!(word & SyncClock::kLocked)) {
      if (wall.TryLock(tier, number)) return;
    } else if (spins < kSpins) {
      __builtin_ia32_pause();
    } else {
      clock.sleepers.fetch_or(1);
      SleepAtMost(Wall::FutexOf(clock), word, kLockPatienceNs);
    }
  }
}

void AwaitRingRoom(Slot& slot, size_t size) {
  const Ring& ring = slot.ring;
  const uint64_t position = ring.written.load(std::memory_order_relaxed);
  const uint64_t end = position + size;
  const auto has_room = [&] {
    const uint64_t consumed = ring.consumed.load();
    return consumed == position || end - consumed <= slot.policy.ring_limit;
  };
  while (!has_room()) {
    const uint32_t wakeups = slot.sleep.wakeups.load();
    slot.sleep.sleeping.store(1);
    RingBell(RunOf(slot));
    if (!has_room()) SleepAtMost(slot.sleep.wakeups, wakeups, kLockPatienceNs);
  }
}

// No monitor can stand in for the sync agent, so it waits for room.
void LeadingSide::LogSlowly(Slot& slot, SyncRecord record, const Value* value) {
  PublishWhenRoom(slot, true, &record, sizeof record, value,
                  value != nullptr ? record.header.size - sizeof record : 0);
}

void LeadingSide::Yield() const {
  if (slot_.sync.held.empty()) return StepAside();
  Log(SyncRecord::Make(SyncRecord::Tag(SyncOp::kYield), 0, 0));
  wall_.ReleaseFrom(kProcessTier);
  StepAside();
  wall_.Regain(*this);
}

void LeadingSide::AwaitTick(ClockNumber number) const {
  constexpr int64_t kPatienceNs = 100'000;
  SyncClock& clock = wall_[number];
  const uint32_t time = Wall::TimeOf(clock);
  clock.sleepers.fetch_or(1);
  SleepAtMost(Wall::FutexOf(clock), time, kPatienceNs);
}

bool FollowingSide::FollowYield(const SyncRecord& record) const {
  if (!record.Is(SyncRecord::Tag(SyncOp::kYield))) return false;
  Consume(record);
  wall_.ReleaseFrom(kProcessTier);
  wall_.Regain(*this);
  return true;
}

Value FollowingSide::ValueOf(const SyncRecord& record) const {
  Value value;
  const size_t size = record.header.size - sizeof record;
  if (size > sizeof value) OutOfStep();
  slot_.ring.CopyOut(slot_.ring.consumed.load(std::memory_order_relaxed) + sizeof record, &value,
                     size);
  return value;
}

void FollowingSide::Sleep(Slot& slot, ClockNumber number, uint32_t time) {
  SyncClock& clock = TurnOf(slot).clocks[number];
  for (int spins = 0; spins < kSpins; ++spins) {
    if (Wall::Reached(clock, time)) return;
    __builtin_ia32_pause();
  }
  if (Wall::Reached(clock, time - kNearTicks * SyncClock::kTick) &&
      StepAsideUntil([&] { return Wall::Reached(clock, time); })) {
    return;
  }
  slot.sync.waits.store(true, std::memory_order_relaxed);
  for (;;) {
    const auto word = static_cast<uint32_t>(clock.word.load());
    if (Wall::Reached(clock, time)) break;
    const uint32_t lane = Lanes::Towards(word, time);
    clock.sleepers.fetch_or(lane);
    SharedFutex(Wall::FutexOf(clock), FUTEX_WAIT_BITSET, word, lane);
  }
  slot.sync.waits.store(false, std::memory_order_relaxed);
}

}  // namespace mvx
