// Orders single instructions, such as atomic ones, between threads.
//
// The agent does not know what an instruction does. It lets the processor run it on a copy of the
// operand, and then exchanges the result into memory. That way a follower can also ask what the
// instruction would have done with the value that the leader found.

#include <cstdint>

#include "agents/runtime/shm/touch.h"
#include "agents/runtime/sync/sides.h"

namespace mvx {

// Defined in entry.S. Calls `code` with these registers but for the stack pointer.
extern "C" void RunWithRegisters(const SavedRegisters* before, SavedRegisters* after,
                                 uint64_t code);

namespace {

constexpr int kRdi = 7;
// A thread that finds a variable unchanged this often is waiting for another, which may need the
// processor. A load may also be a flag's test in a busy loop, and that should not cost a call.
constexpr uint32_t kFailuresBeforeYield = 4;
constexpr uint32_t kLoadsBeforeYield = 64;
constexpr uint32_t kPollsBetweenNaps = 8;

template <typename T>
bool Swap(uint64_t address, uint64_t before, uint64_t after) {
  auto expected = static_cast<T>(before);
  return __atomic_compare_exchange_n(reinterpret_cast<T*>(address), &expected,
                                     static_cast<T>(after), false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST);
}

template <typename T>
uint64_t LoadAtOnce(uint64_t address) {
  return __atomic_load_n(reinterpret_cast<const T*>(address), __ATOMIC_ACQUIRE);
}

bool LooksLikeAddress(const Value& value) { return ((value.low | value.high) >> 44 & 7) != 0; }

// One execution of one instruction.
class Access {
 public:
  Access(Slot& slot, const AccessSite& site, const SavedRegisters& before, SavedRegisters& after)
      : slot_(slot), site_(site), before_(before), after_(after), address_(Address()) {}

  uint64_t address() const { return address_; }

  // What cannot be read is left to the instruction itself, whose fault the monitor then sees.
  bool Readable() const {
    const uint64_t last = address_ + site_.size - 1;
    if (MayBeShared(Span(address_, site_.size))) return false;
    return LoadByte(address_) >= 0 && (PageDown(last) == PageDown(address_) || LoadByte(last) >= 0);
  }

  void Lead(const LeadingSide& side) {
    const Wall& wall = side.wall();
    SyncState& state = wall.state();
    const Tier tier = wall.Collapse(kBriefTier);
    wall.Release(tier);
    const ClockNumber clock = side.ClockFor(kBriefTier, address_);
    BackOff(side, clock);
    side.Lock(tier, clock);
    Value found;
    bool writes = false;
    for (bool done = false; !done;) {
      found = Read();
      const Value result = RunOn(found);
      writes = site_.kind == AccessSite::kStore || result != found;
      done = !writes || Exchange(found, result);
    }
    const SyncOp op = writes                    ? SyncOp::kWrite
                      : LooksLikeAddress(found) ? SyncOp::kReadAddress
                                                : SyncOp::kRead;
    const size_t size = site_.kind == AccessSite::kStore ? 0 : site_.size > 8 ? 16 : 8;
    side.Log(SyncRecord::Make(SyncRecord::Tag(op, address_), clock, state.times[tier], size),
             &found);
    wall.Release(tier, op == SyncOp::kRead ? 0 : SyncClock::kTick);
    state.polls = writes ? 0 : state.polls + 1;
    state.polled = address_;
    wall.Regain(side);
  }

  // How often a compare-and-exchange loop goes round depends on a plain load before it. So a
  // follower may fail where the leader did not, and pass over failures that it does not need.
  void Follow(const FollowingSide& side) {
    const Wall& wall = side.wall();
    const Tier tier = wall.Collapse(kBriefTier);
    for (bool done = false; !done;) {
      // Release first, as the leader does: the record may need other threads to have had the clock.
      wall.Release(tier);
      const SyncRecord record = side.Peek();
      if (side.FollowYield(record)) continue;
      const SyncOp op = record.op();
      if (!record.Is(SyncRecord::Tag(op, NameOf(slot_, address_))) ||
          (op != SyncOp::kWrite && op != SyncOp::kRead && op != SyncOp::kReadAddress)) {
        OutOfStep();
      }
      const Value leaders = side.ValueOf(record);
      side.AwaitTime(record);
      if (op == SyncOp::kWrite) {
        if (!Write(leaders)) return;
        done = true;
      } else {
        const Value found = op == SyncOp::kRead ? leaders : Counterpart(leaders, Read());
        done = RunOn(found) == found;
      }
      side.Consume(record);
      if (op != SyncOp::kRead) wall.Hold(tier, record);
      wall.Release(tier);
      wall.Regain(side);
    }
  }

 private:
  void BackOff(const LeadingSide& side, ClockNumber clock) const {
    SyncState& state = slot_.sync;
    if (state.polls <
        (site_.kind == AccessSite::kUpdate ? kFailuresBeforeYield : kLoadsBeforeYield))
      return;
    // Each round is a record, and a loop that only polls would bury the followers in them.
    if (site_.kind == AccessSite::kPoll && state.held.empty()) {
      state.polls = kLoadsBeforeYield - kPollsBetweenNaps;
      side.AwaitTick(clock);
    } else if (state.polled == address_) {
      state.polls = 0;
      side.Yield();
    }
  }

  uint64_t Address() const {
    const auto value = [this](int8_t number) -> uint64_t {
      if (number == AccessSite::kHere) return reinterpret_cast<uint64_t>(&site_);
      return number < 0 ? 0 : before_.of[number];
    };
    uint64_t address = value(site_.base) + value(site_.index) * site_.scale + site_.displacement;
    if (site_.bit >= 0) {
      const int unused = 64 - 8 * site_.size;
      address += (static_cast<int64_t>(value(site_.bit) << unused) >> unused >> 3) & -site_.size;
    }
    return address;
  }

  Value Read() const {
    switch (site_.size) {
      case 1:
        return {LoadAtOnce<uint8_t>(address_)};
      case 2:
        return {LoadAtOnce<uint16_t>(address_)};
      case 4:
        return {LoadAtOnce<uint32_t>(address_)};
      case 8:
        return {LoadAtOnce<uint64_t>(address_)};
      default:
        return {LoadAtOnce<uint64_t>(address_), LoadAtOnce<uint64_t>(address_ + 8)};
    }
  }

  bool Exchange(Value before, const Value& after) const {
    switch (site_.size) {
      case 1:
        return Swap<uint8_t>(address_, before.low, after.low);
      case 2:
        return Swap<uint16_t>(address_, before.low, after.low);
      case 4:
        return Swap<uint32_t>(address_, before.low, after.low);
      case 8:
        return Swap<uint64_t>(address_, before.low, after.low);
      default:
        break;
    }
    // Only a move of a vector can be out of alignment, and that is not atomic natively either.
    if (address_ % 16 != 0) {
      Store(reinterpret_cast<void*>(address_), after);
      return true;
    }
    bool swapped = false;
    asm volatile("lock cmpxchg16b (%3)"
                 : "=@ccz"(swapped), "+a"(before.low), "+d"(before.high)
                 : "r"(address_), "b"(after.low), "c"(after.high)
                 : "memory");
    return swapped;
  }

  // Sets the registers as the instruction would on `operand`, and returns what it leaves there.
  Value RunOn(const Value& operand) {
    uint64_t* cell = slot_.sync.cell;
    cell[0] = operand.low;
    cell[1] = operand.high;
    const uint64_t code = reinterpret_cast<uint64_t>(&site_) + site_.on_cell;
    if (site_.bit < 0) {
      RunWithRegisters(&before_, &after_, code);
    } else {
      SavedRegisters within = before_;
      within.of[site_.bit] &= 8 * site_.size - 1;
      RunWithRegisters(&within, &after_, code);
      after_.of[site_.bit] = before_.of[site_.bit];
    }
    return {cell[0], cell[1]};
  }

  // Translates a value of the leader's. This variant's own value wins if it differs only as an
  // address would, since input that merely looks like an address must stay as it is. An address in
  // an image that slides differs in more, and is translated.
  Value Counterpart(const Value& leaders, const Value& own) const {
    const auto half = [this](uint64_t theirs, uint64_t ours) {
      constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;
      const uint64_t tag = theirs & ~kAddressBits;
      const bool alike = (theirs ^ ours) % kWindowSize == 0 && (ours & ~kAddressBits) == tag;
      return alike ? ours
                   : tag | slot_.setup.layout.FromLeader(LeaderAddress(theirs & kAddressBits));
    };
    return {half(leaders.low, own.low), half(leaders.high, own.high)};
  }

  // Makes the change that the leader made. Returns false if the instruction has to fail first.
  bool Write(const Value& leaders) {
    bool written = false;
    for (uint32_t round = 0; !written; ++round) {
      const Value own = Read();
      const Value result = RunOn(own);
      if (result != own || site_.kind == AccessSite::kStore) {
        written = Exchange(own, result);
        continue;
      }
      const Value found = Counterpart(leaders, own);
      if (RunOn(found) == found) break;
      // The instruction would succeed on what the leader found. So a plain store, such as one that
      // releases a spin lock, is still to come.
      slot_.sync.waits.store(true, std::memory_order_relaxed);
      Nap(slot_, round);
    }
    slot_.sync.waits.store(false, std::memory_order_relaxed);
    return written;
  }

  Slot& slot_;
  const AccessSite& site_;
  const SavedRegisters& before_;
  SavedRegisters& after_;
  const uint64_t address_;
};

// Handles the marks of mvx.h, and the pause of a runtime that spins inside a section.
template <typename Side>
void ChangeSection(const Side& side, AccessSite::Kind kind, uint64_t variable) {
  const Wall& wall = side.wall();
  SyncState& state = wall.state();
  wall.ReleaseFrom(kProcessTier);
  if (kind == AccessSite::kBeginStretch) {
    state.before_stretch = state.wanted;
    state.wanted.of[wall.Collapse(kObjectTier)] = side.ClockFor(kObjectTier, variable);
  } else if (kind == AccessSite::kEndStretch) {
    state.wanted = state.before_stretch;
  } else if (Side::kLeads) {
    StepAside();
  }
  wall.Regain(side);
}

template <typename Side>
Resumption Order(const Side& side, const AccessSite& site, const SavedRegisters& before,
                 SavedRegisters& after) {
  const SyncState& state = side.slot().sync;
  const auto at_checkpoint = [&] {
    return state.ordered && state.wanted.empty() && side.AtCheckpoint();
  };
  if (site.kind >= AccessSite::kBeginStretch) {
    if (site.kind == AccessSite::kBeginStretch && at_checkpoint()) return Resumption::kCheckpoint;
    ChangeSection(side, site.kind, before.of[kRdi]);
    return Resumption::kOriginal;
  }
  Access access(side.slot(), site, before, after);
  if (!state.ordered || !access.Readable()) return Resumption::kOriginal;
  if (at_checkpoint()) return Resumption::kCheckpoint;
  if constexpr (Side::kLeads) {
    access.Lead(side);
  } else {
    access.Follow(side);
  }
  return Resumption::kDone;
}

}  // namespace

// Returns the registers to go on with, and leaves the address in the slot's spare word.
extern "C" const SavedRegisters* OrderAccess(const AccessSite* site, Slot* slot,
                                             const SavedRegisters* before, SavedRegisters* after) {
  slot->sync.site = reinterpret_cast<uint64_t>(site);
  const Resumption how = sealed_policy.leads ? Order(LeadingSide(*slot), *site, *before, *after)
                                             : Order(FollowingSide(*slot), *site, *before, *after);
  slot->sync.spare = slot->sync.site + site->resume[static_cast<size_t>(how)];
  return how == Resumption::kDone ? after : before;
}

}  // namespace mvx
