// Wrapped functions. Each runs as a *section*: it holds the clocks of its objects, and lets go of
// them only for a call that may block. Whatever it does in between, plain loads included, then
// comes out the same in every variant.

#include <cstdint>

#include "agents/sync/guards.h"
#include "agents/sync/sides.h"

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
  wall.Regain(side, subject);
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

}  // namespace

extern "C" [[gnu::flatten]] Resumption EnterSection(SectionFrame* frame, Slot* slot) {
  return slot->leads ? Enter(LeadingSide(*slot), *frame) : Enter(FollowingSide(*slot), *frame);
}

extern "C" [[gnu::flatten]] void LeaveSection(const SectionFrame* frame, Slot* slot) {
  return slot->leads ? Leave(LeadingSide(*slot), *frame) : Leave(FollowingSide(*slot), *frame);
}

}  // namespace mvx
