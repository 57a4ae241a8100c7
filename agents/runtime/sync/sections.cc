// Wrapped functions. Each runs as a *section*: it holds the clocks of its objects, and lets go of
// them only for a call that may block. Whatever it does in between, plain loads included, then
// comes out the same in every variant.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "agents/runtime/sync/sides.h"

namespace mvx {

// What the vDSO's wrapper keeps on the program's stack.
struct SectionFrame {
  ClockSet previous;
  // The first tier whose clock the section has replaced.
  uint64_t replaced;
  // rdi, rsi, rdx, rcx, r8 and r9.
  uint64_t arguments[6];
  // Also the result, if the agent does the work itself.
  uint64_t rax;
  uint64_t kind;
  uint64_t function;
};

namespace {

// wrapper.S relies on these.
static_assert(sizeof(SectionFrame) <= MVX_SECTION_FRAME_SIZE &&
              MVX_SECTION_ONLY_MUTEX >= int{kTiers} && kObjectTier == 2);
static_assert(offsetof(Ring, written) == 0 && offsetof(Ring, bytes) == 128 &&
              Ring::kCapacity == 0x10'0000 && sizeof(SyncClock) == 64 &&
              offsetof(SyncClock, sleepers) == 8 && offsetof(SyncClock, monitor_waits) == 12);

// The kernel changes a robust mutex when its owner dies, which is under the process's clock.
bool IsRobust(uint64_t mutex) {
  constexpr uint64_t kKindOffset = 16;
  constexpr uint8_t kRobust = 16;
  return LoadByte(mutex + kKindOffset) & kRobust;
}

template <typename Side>
Resumption Enter(const Side& side, SectionFrame& frame) {
  const Wall& wall = side.wall();
  SyncState& state = wall.state();
  const auto kind = static_cast<SectionKind>(frame.kind);
  const uint64_t object = frame.arguments[0];
  const ClockSet previous = state.wanted;
  if (kind == SectionKind::kGuard || kind > SectionKind::kUnordered) [[unlikely]] {
    frame.rax = UseGuard(side.slot(), kind, object);
    return Resumption::kDone;
  }
  if (state.ordered && previous.empty() && kind != SectionKind::kUnordered && side.AtCheckpoint())
      [[unlikely]] {
    return Resumption::kCheckpoint;
  }

  ClockSet wanted = {{previous.of[kProcessTier]}};
  uint64_t subject = object;
  switch (kind) {
    case SectionKind::kOnce:
      state.routine = frame.arguments[1];
      frame.arguments[1] = state.wrapper - MVX_ONCE_STAND_IN;
      [[fallthrough]];
    case SectionKind::kObject:
      wanted.of[kObjectTier] = side.ClockFor(kObjectTier, object);
      break;
    case SectionKind::kConditionWait:
      wanted.of[kConditionTier] = side.ClockFor(kConditionTier, object);
      subject = frame.arguments[1];
      [[fallthrough]];
    case SectionKind::kMutex:
      wanted.of[kObjectTier] = side.ClockFor(kObjectTier, subject);
      if (state.ordered && IsRobust(subject)) [[unlikely]]
        wanted.of[kProcessTier] = kProcessClock;
      break;
    case SectionKind::kCondition:
      wanted.of[kConditionTier] = side.ClockFor(kConditionTier, object);
      break;
    default:
      wanted.of[kProcessTier] = kind == SectionKind::kUnordered ? 0 : kProcessClock;
      subject = frame.function;
  }
  if (state.one_clock && !wanted.empty()) wanted = {{kProcessClock}};

  const Tier replaced =
      wanted.of[kProcessTier] == previous.of[kProcessTier] ? kConditionTier : kProcessTier;
  frame.previous = kind == SectionKind::kEnding ? wanted : previous;
  frame.replaced = kind == SectionKind::kEnding ? kConditionTier : replaced;
  if (!previous.empty()) [[unlikely]]
    wall.ReleaseFrom(replaced);
  state.wanted = wanted;
  wall.Regain(side, Side::kLeads ? subject : NameOf(side.slot(), subject));
  return Resumption::kOriginal;
}

template <typename Side>
void Leave(const Side& side, const SectionFrame& frame) {
  const Wall& wall = side.wall();
  wall.ReleaseFrom(frame.replaced == kProcessTier ? kProcessTier : kConditionTier);
  wall.state().wanted = frame.previous;
  if (!frame.previous.empty()) [[unlikely]]
    wall.Regain(side);
}

[[gnu::noinline]] Resumption EnterAny(SectionFrame& frame, Slot& slot) {
  return sealed_policy.leads ? Enter(LeadingSide(slot), frame) : Enter(FollowingSide(slot), frame);
}

[[gnu::noinline]] void LeaveAny(const SectionFrame& frame, Slot& slot) {
  return sealed_policy.leads ? Leave(LeadingSide(slot), frame) : Leave(FollowingSide(slot), frame);
}

// The fast path of Enter, for the usual case: an ordinary mutex outside any section.
template <typename Side>
[[gnu::always_inline]] inline Resumption EnterMutex(const Side& side, SectionFrame& frame) {
  if (side.AtCheckpoint()) [[unlikely]]
    return Resumption::kCheckpoint;
  const uint64_t mutex = frame.arguments[0];
  const Tier tier = side.wall().Collapse(kObjectTier);
  const ClockNumber clock = side.ClockFor(kObjectTier, mutex);
  frame.previous = {};
  frame.replaced = MVX_SECTION_ONLY_MUTEX;
  side.Acquire(
      tier, clock,
      SyncRecord::Tag(SyncOp::kSection, Side::kLeads ? mutex : NameOf(side.slot(), mutex)));
  side.slot().sync.wanted = std::bit_cast<ClockSet>(uint64_t{clock} << 16 * tier);
  return Resumption::kOriginal;
}

// Lets the vDSO do EnterMutex's work, for as long as the ring has plenty of room in one piece.
void OpenShortCut(Slot& slot) {
  SyncState& state = slot.sync;
  if (state.one_clock || state.clock_per_variable) return;
  const uint64_t wrap = slot.ring.written.load(std::memory_order_relaxed) | (Ring::kCapacity - 1);
  const uint64_t end = std::min(
      wrap, slot.ring.consumed.load(std::memory_order_acquire) + slot.policy.ring_limit / 2);
  state.short_cut_end = end > sizeof(SyncRecord) ? end - sizeof(SyncRecord) : 0;
  state.wall = reinterpret_cast<uint64_t>(TurnOf(slot).clocks) - slot.frame.self;
  state.ring = offsetof(Slot, ring);
}

}  // namespace

extern "C" [[gnu::flatten]] Resumption EnterSection(SectionFrame* frame, Slot* slot) {
  if (static_cast<SectionKind>(frame->kind) != SectionKind::kMutex || !slot->sync.ordered ||
      !slot->sync.wanted.empty() || IsRobust(frame->arguments[0])) {
    return EnterAny(*frame, *slot);
  }
  if (!sealed_policy.leads) return EnterMutex(FollowingSide(*slot), *frame);
  OpenShortCut(*slot);
  return EnterMutex(LeadingSide(*slot), *frame);
}

extern "C" [[gnu::flatten]] void LeaveSection(const SectionFrame* frame, Slot* slot) {
  if (frame->replaced == MVX_SECTION_PASSED_ON) {
    SyncClock& clock = TurnOf(*slot).clocks[std::exchange(slot->sync.held.of[kObjectTier], 0)];
    SharedFutex(Wall::FutexOf(clock), FUTEX_WAKE_BITSET, INT_MAX, FUTEX_BITSET_MATCH_ANY);
    return RingBell(RunOf(*slot));
  }
  if (frame->replaced != MVX_SECTION_ONLY_MUTEX) return LeaveAny(*frame, *slot);
  slot->sync.wanted = {};
  const Wall wall = WallOf(*slot, sealed_policy.leads);
  wall.Release(wall.Collapse(kObjectTier));
}

}  // namespace mvx
