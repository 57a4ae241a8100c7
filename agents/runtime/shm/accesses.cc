// The shared-memory agent: makes or checks an access without a stop in the monitor. The rules in
// agents/runtime/agent.h hold. It may decline any access whose outcome it has not published, and
// the instruction or function then goes to the monitor.

#include <linux/futex.h>

#include <cstddef>
#include <cstdint>

#include "agents/abi/shm/shared.h"
#include "agents/abi/turn.h"
#include "agents/runtime/agent.h"
#include "agents/runtime/shm/touch.h"
#include "shm/bulk.h"

namespace mvx {

namespace {

static_assert(kMaxRequest <= kMaxAgentRecord && 2 * kMaxAccess <= kMaxAgentRecord);

bool LeadAccess(Slot& slot, Access& access, const Segment& segment) {
  // Only the monitor can let a signal or another thread in.
  if (!access.continued && slot.attention.load(std::memory_order_relaxed) != 0) return false;
  ShmState& state = slot.shm;
  const size_t size =
      EncodeRequest(access, slot.setup.layout, IsDigested(access, state.pointers), slot.record);
  if (Writes(access.kind) && sealed_policy.holds_shared_writes() && !segment.exempt) {
    state.released.store(0);
    PublishWhenRoom(slot, false, slot.record, size);
    RingBell(RunOf(slot));
    while (state.released.load() == 0) {
      SharedFutex(state.released, FUTEX_WAIT_BITSET, 0, FUTEX_BITSET_MATCH_ANY);
    }
  }
  PerformAccess(&access, segment.BackingOf(access.address));
  if (access.faulted) return false;
  PublishWhenRoom(slot, false, slot.record, size, access.taken, EncodeOutcome(access, slot.record));
  return true;
}

// Whatever does not match goes to the monitor, which looks again and reports the divergence.
bool FollowAccess(Slot& slot, Access& access, const Segment& segment) {
  for (uint8_t marks = AccessHeader::kAnnounced; marks & AccessHeader::kAnnounced;) {
    const size_t size = AwaitRecord(slot);
    marks = Load<AccessHeader>(slot.incoming).marks;
    if (!IsAccessRecord(slot.incoming, size) || (marks & AccessHeader::kFaulted) ||
        !MatchesRequest(access, slot.incoming, slot.setup.layout, slot.shm.pointers,
                        segment.exempt)) {
      return false;
    }
    if (!(marks & AccessHeader::kAnnounced)) {
      TakeOutcome(slot.incoming, access);
      // The shadow comes first: once the record is consumed, the thread may be killed.
      if (segment.backing != 0) {
        ApplyToShadow(access, reinterpret_cast<uint8_t*>(segment.BackingOf(access.address)),
                      slot.setup.layout);
      }
    }
    ConsumeWithProof(slot, slot.incoming, size);
  }
  return true;
}

// The `Memory` of shm/bulk.h.
class AgentMemory {
 public:
  explicit AgentMemory(Slot& slot) : slot_(slot) {}

  uint8_t* buffer() const { return slot_.arena; }

  static Stretch Locate(uint64_t address) {
    Stretch stretch;
    // To decline instead would send variants down different paths in the middle of a call.
    while (!LocateNow(address, stretch)) StepAside();
    return stretch;
  }

  bool Make(Access& access, const Stretch& stretch) const {
    bool made = false;
    if (!stretch.shared) {
      PerformAccess(&access, access.address);
      made = !access.faulted;
    } else if (stretch.Allows(Writes(access.kind))) {
      made = sealed_policy.leads ? LeadAccess(slot_, access, stretch)
                                 : FollowAccess(slot_, access, stretch);
    }
    if (!made) access.done = 0;
    return made;
  }

 private:
  Slot& slot_;
};

}  // namespace

// Makes one instruction's access. `slot->shm.resume` is the end of its SegmentSite.
extern "C" void AccessSegment(Slot* slot, const uint64_t* registers, uint64_t flags) {
  ShmState& state = slot->shm;
  const auto site =
      Load<SegmentSite>(reinterpret_cast<const void*>(state.resume - sizeof(SegmentSite)));
  const Stretch stretch = AgentMemory::Locate(state.address);
  if (!stretch.shared || stretch.range.end - state.address < site.size) return;
  uint8_t operands[kMaxOperands];
  const bool modifies = Modifies(site.kind);
  if (modifies) GiveOperands(site.modification, site.size, registers, flags, operands);
  Access access = {
      .kind = site.kind,
      .origin = site.modification.atomic ? AccessOrigin::kAtomic : AccessOrigin::kInstruction,
      .size = site.size,
      .address = state.address,
      .given = modifies ? operands : state.copy,
      .taken = state.copy};
  if (AgentMemory(*slot).Make(access, stretch)) state.resume += site.done;
}

// Runs a bulk function such as memcpy, and returns where the thread goes on.
extern "C" const void* CallOnSegment(Slot* slot, const uint8_t* site, BulkCall* call) {
  const AccessOrigin function = Load<BulkSite>(site).function;
  if (!AgentMemory::Locate(call->first).shared &&
      !(TakesTwoPointers(function) && AgentMemory::Locate(call->second).shared)) {
    return site + sizeof(BulkSite);
  }
  AgentMemory memory(*slot);
  return Bulk(memory, function, *call).Run() ? site + offsetof(BulkSite, leave) : site;
}

}  // namespace mvx
